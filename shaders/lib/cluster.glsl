// CLUSTER neighbouring invocations share an item. Every invocation of a workgroup takes part in
// each exchange, so a cluster with no item of its own repeats the last one, and is spare.
shared uint exchanged[gl_WorkGroupSize.x];
int member;
bool is_spare;

// gl_SubgroupSize will not do, since on Intel it may be larger than the subgroups that run.
#define SUBGROUP (WORKGROUP / int(gl_NumSubgroups))

// Returns this invocation's place in its workgroup, counted by subgroups.
int place_in_workgroup() {
    if (SHUFFLES) return int(gl_SubgroupID) * SUBGROUP + int(gl_SubgroupInvocationID);
    return LOCAL;
}

// Returns `own` of the member whose number differs from this one's in the bit `distance`.
Bits partners(Bits own, int distance) {
    if (SHUFFLES) if (distance < SUBGROUP) return subgroupShuffleXor(own, distance);
    unrolled(lane, LANES) {
        exchanged[place_in_workgroup()] = lane_of(own, lane);
        barrier();
        lane_of(own, lane) = exchanged[place_in_workgroup() ^ distance];
        barrier();
    }
    return own;
}
