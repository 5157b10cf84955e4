-- Takes up to the wanted units of each item.
-- KEYS: one for each item
-- ARGV: the units wanted of each item, then "counter" or "list", then the TTL in ms
-- Returns {granted, left} for each item.
local kind, ttl = ARGV[#KEYS + 1], ARGV[#KEYS + 2]
local taken = {}
for i, key in ipairs(KEYS) do
  local have
  if kind == "list" then
    have = redis.call("LLEN", key)
  else
    have = math.max(tonumber(redis.call("GET", key)) or 0, 0)
  end
  local granted = math.min(have, tonumber(ARGV[i]))
  if granted > 0 then
    redis.call(kind == "list" and "LPOP" or "DECRBY", key, granted)
    redis.call("PEXPIRE", key, ttl)
  end
  taken[i] = { granted, have - granted }
end
return taken
