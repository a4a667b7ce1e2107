package offheap

import "golang.org/x/sys/unix"

// preferHugePages spares a transpose most of its page faults and TLB misses, and keeps the kernel from cutting a direct
// read or write into many. It is only a hint.
func preferHugePages(memory []byte) { _ = unix.Madvise(memory, unix.MADV_HUGEPAGE) }
