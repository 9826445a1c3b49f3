// CLUSTER neighbouring invocations share an item. All of a workgroup's take part in each exchange, so
// a cluster with no item of its own repeats the last one, and is spare.
const int LARGEST_WORKGROUP = 256;
shared uint exchanged[LARGEST_WORKGROUP];
int member;
bool is_spare;

// Not gl_SubgroupSize, which on Intel may be more than the subgroups that run.
#define SUBGROUP (WORKGROUP / int(gl_NumSubgroups))

// This invocation's place in its workgroup, counted by subgroups.
int place_in_workgroup() {
    if (SHUFFLES) return int(gl_SubgroupID) * SUBGROUP + int(gl_SubgroupInvocationID);
    return LOCAL;
}

// What the member whose number differs from this one's by the bit `distance` holds.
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
