-- Adds buyers to the log of who has asked, and reads what others have added.
-- KEYS: the log
-- ARGV: the buyers' digests, the bytes already read, the most to read, the most to keep, the TTL in ms
-- Returns the newest of the unread digests, and the log's new length.
local length, read = redis.call("STRLEN", KEYS[1]), tonumber(ARGV[2])
local unread = ""
if read ~= length then
  -- A log that has shrunk is a new one.
  unread = redis.call("GETRANGE", KEYS[1], math.max(read < length and read or 0, length - ARGV[3]), -1)
end
if length >= tonumber(ARGV[4]) then
  redis.call("DEL", KEYS[1])
end
length = redis.call("APPEND", KEYS[1], ARGV[1])
redis.call("PEXPIRE", KEYS[1], ARGV[5])
return { unread, length }
