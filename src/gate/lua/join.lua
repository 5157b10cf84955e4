-- Puts a batch of purchases at the end of the line. The stream exists only while it has entries.
-- KEYS: the stream
-- ARGV: the batch, the most entries allowed, the TTL in ms
-- Returns 1, or 0 if the line is full.
local length = redis.call("XLEN", KEYS[1])
if length >= tonumber(ARGV[2]) then
  return 0
end
redis.call("XADD", KEYS[1], "*", "purchases", ARGV[1])
if length == 0 then
  redis.pcall("XGROUP", "CREATE", KEYS[1], "workers", "0")
end
redis.call("PEXPIRE", KEYS[1], ARGV[3])
return 1
