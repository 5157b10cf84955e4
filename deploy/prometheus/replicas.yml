# Each replica's admin listener, never the balancer: counters are each replica's own.
- targets: ["flashgate-1:9090", "flashgate-2:9090", "flashgate-3:9090"]
