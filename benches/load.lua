-- The wrk script behind load.py. Its first argument names one of the kinds of load below.
local ffi = require "ffi"
ffi.cdef "int clock_gettime(int clock, long *time); int getpid(); int kill(int pid, int signal);"
local MONOTONIC, SIGINT = 1, 2
local kinds = {}

-- Every request is a POST from a new buyer, with ids in random order.
function kinds.crowd(suffix, headers)
    local head = "POST " .. wrk.path .. " HTTP/1.1\r\nHost: shop\r\nContent-Length: 0\r\n" .. headers .. "Buyer-Id: "
    local tail, sent = "-" .. suffix .. "\r\n\r\n", 0
    return function()
        sent = sent + 1
        return head .. math.random(999999) .. "-" .. sent .. tail
    end
end

local function now()
    local time = ffi.new("long[2]")
    ffi.C.clock_gettime(MONOTONIC, time)
    return tonumber(time[0]) + tonumber(time[1]) / 1e9
end

-- Sends each request in a file once, and ends when the last has its reply.
function kinds.replay(file, connections)
    local requests = {}
    for text in assert(io.open(file, "rb")):read("*a"):gmatch("%Z+") do
        requests[#requests + 1] = text
    end
    -- wrk first asks for a request that it never sends.
    local asked, started = -1, nil
    return function()
        asked = asked + 1
        if asked == 1 then
            started = now()
        elseif asked == #requests + connections then
            _G.seconds = now() - started
            ffi.C.kill(ffi.C.getpid(), SIGINT)
        end
        -- A connection that is given nothing to send waits for ever.
        return requests[math.max(asked, 1)] or ""
    end
end

local only_thread

function setup(thread)
    only_thread = thread
end

function init(args)
    request = kinds[args[1]](args[2], args[3])
end

function done(summary, latency)
    local e, seconds = summary.errors, only_thread:get("seconds") or summary.duration / 1e6
    io.write(("RESULT %d %d %d %f %f %f\n"):format(summary.requests, e.status,
        e.connect + e.read + e.write + e.timeout, seconds, latency:percentile(50) / 1e3, latency:percentile(99) / 1e3))
end
