-- Gives a worker the next entries: first any that another worker has kept too long, then new ones.
-- KEYS: the stream
-- ARGV: the worker's name, the ms after which entries are taken over, about how many bytes to claim
-- Returns the stream's length, and {id, batch} for each entry.
local length = redis.call("XLEN", KEYS[1])
local claimed, bytes = {}, 0

local function claim_all(next_entry)
  while length > 0 and bytes < tonumber(ARGV[3]) do
    local entry = next_entry()
    if not entry then
      return
    end
    claimed[#claimed + 1] = { entry[1], entry[2][2] }
    bytes = bytes + #entry[2][2]
  end
end

claim_all(function()
  local oldest = redis.call("XPENDING", KEYS[1], "workers", "IDLE", ARGV[2], "-", "+", 1)[1]
  return oldest and redis.call("XCLAIM", KEYS[1], "workers", ARGV[1], 0, oldest[1])[1]
end)
claim_all(function()
  local streams = redis.call("XREADGROUP", "GROUP", "workers", ARGV[1], "COUNT", 1, "STREAMS", KEYS[1], ">")
  return streams and streams[1][2][1]
end)
return { length, claimed }
