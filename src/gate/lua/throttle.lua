-- Counts one try for each buyer. A counter gets its TTL in the same step that makes it.
-- KEYS: one for each try
-- ARGV: the tries allowed, and their period in ms
-- Returns for each try 0 if it is allowed, or else the ms until one will be.
local waits = {}
for i, key in ipairs(KEYS) do
  local tries = redis.call("INCR", key)
  if tries == 1 then
    redis.call("PEXPIRE", key, ARGV[2])
  end
  waits[i] = tries > tonumber(ARGV[1]) and math.max(redis.call("PTTL", key), 1) or 0
end
return waits
