package engine

import "golang.org/x/sys/unix"

// preferHugePages spares a transpose most of its page faults and TLB misses. It is only a hint.
func preferHugePages(memory []byte) { _ = unix.Madvise(memory, unix.MADV_HUGEPAGE) }
