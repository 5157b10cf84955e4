-- Takes decided entries out of the line, and deletes the stream once it is empty.
-- KEYS: the stream
-- ARGV: the entries' ids
-- Returns nothing.
for _, id in ipairs(ARGV) do
  redis.call("XACK", KEYS[1], "workers", id)
  redis.call("XDEL", KEYS[1], id)
end
if redis.call("XLEN", KEYS[1]) == 0 then
  redis.call("DEL", KEYS[1])
end
