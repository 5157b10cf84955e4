-- Sets the units of each item, or adds to them.
-- KEYS: one for each item
-- ARGV: the units of each item, then "counter" or "list", the TTL in ms, and "set" or "add"
-- Returns nothing.
local kind, ttl, mode = ARGV[#KEYS + 1], ARGV[#KEYS + 2], ARGV[#KEYS + 3]

local function push(key, units)
  -- unpack fails on several thousand values.
  local tokens = {}
  for i = 1, math.min(units, 1000) do
    tokens[i] = "1"
  end
  while units > 0 do
    redis.call("RPUSH", key, unpack(tokens, 1, math.min(units, #tokens)))
    units = units - #tokens
  end
end

for i, key in ipairs(KEYS) do
  if kind == "counter" then
    redis.call(mode == "set" and "SET" or "INCRBY", key, ARGV[i])
  else
    local more = tonumber(ARGV[i]) - (mode == "set" and redis.call("LLEN", key) or 0)
    if more < 0 then
      redis.call("LTRIM", key, -more, -1)
    else
      push(key, more)
    end
  end
  redis.call("PEXPIRE", key, ttl)
end
