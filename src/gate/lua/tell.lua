-- Adds buyers to the log of who has asked, and reads what others have added.
-- KEYS: the log
-- ARGV: the buyers' digests, the bytes already read, the most bytes, the TTL in ms
-- Returns the unread digests, and the log's new length.
local length, read = redis.call("STRLEN", KEYS[1]), tonumber(ARGV[2])
local unread = ""
if read ~= length then
  -- A log that has shrunk is a new one.
  unread = redis.call("GETRANGE", KEYS[1], read < length and read or 0, -1)
end
if length >= tonumber(ARGV[3]) then
  redis.call("DEL", KEYS[1])
end
length = redis.call("APPEND", KEYS[1], ARGV[1])
redis.call("PEXPIRE", KEYS[1], ARGV[4])
return { unread, length }
