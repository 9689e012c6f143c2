// The plain kernel: each work-item draws the mask of its own eight values. Nothing is uploaded or stored.
#include "mask.h"

KERNEL drop(JOB_PARAMETERS) {
    const Job job = JOB;
    drop_block(job, GLOBAL_ID, kept_bits(job, GLOBAL_ID));
}
