-- Finds the two ends of the line.
-- KEYS: the stream
-- Returns the ids of the first entry and the last, or nothing if there are none.
local first = redis.call("XRANGE", KEYS[1], "-", "+", "COUNT", 1)[1]
if first then
  return { first[1], redis.call("XREVRANGE", KEYS[1], "+", "-", "COUNT", 1)[1][1] }
end
