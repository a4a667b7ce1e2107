package rows

import (
	"math/bits"
	"sync"

	"github.com/tproc/tproc/kernels/tier"
)

//go:generate go run -C ../_generate ./rows -out ../rows/network_amd64.s -stubs ../rows/network_amd64.go -pkg rows

const (
	rounds       = 6
	vectorValues = 32 // how many the assembly takes at once
	// maxTableBits bounds the halves whose hashes are looked up, which is faster than computing them.
	maxTableBits = 16
)

// network is a Feistel network on the values high<<lowBits | low, where high is less than highs.
// Its even rounds add a hash of low to high, and its odd rounds flip bits of low by a hash of high.
type network struct {
	lowBits uint
	highs   uint64
	keys    [rounds]uint64
	vector  bool
	hashes  func() *hashTables // nil above maxTableBits, and if vector is set
}

func newNetwork(n uint64, random func(int64) uint64, t tier.Tier) *network {
	f := &network{lowBits: uint(bits.Len64(n-1)+1) / 2, vector: t == tier.AVX512}
	f.highs = (n-1)>>f.lowBits + 1
	for round := range f.keys {
		f.keys[round] = random(int64(round))
	}
	if f.lowBits <= maxTableBits && !f.vector {
		f.hashes = sync.OnceValue(f.tabulate)
	}
	return f
}

// hash gives what a round adds to one half, from the other half.
func (f *network) hash(round int, half uint64) uint64 {
	x := (half + f.keys[round]) * mix1
	x = (x ^ x>>32) * mix2 >> 32
	if round%2 == 0 {
		return x * f.highs >> 32
	}
	return x & (1<<(f.lowBits&63) - 1)
}

// hashTables has the hashes by round and half. Its fixed size spares the loops all checks of bounds.
type hashTables [rounds][1 << maxTableBits]uint16

func (f *network) tabulate() *hashTables {
	var hashes hashTables
	for round := range hashes {
		for half := range uint64(1) << f.lowBits {
			hashes[round][half] = uint16(f.hash(round, half))
		}
	}
	return &hashes
}

func (t *hashTables) at(round int, half uint64) uint64 { return uint64(t[round][uint16(half)]) }

// wrapped adds the modulus to a difference that has gone below zero. A branch would be mispredicted half the time.
func wrapped(difference, modulus uint64) uint64 {
	return difference + modulus&uint64(int64(difference)>>63)
}

func (f *network) encrypt(values []int64) {
	shift, highs := f.lowBits&63, f.highs
	mask := uint64(1)<<shift - 1
	if whole := len(values) &^ (vectorValues - 1); f.vector && whole > 0 {
		encryptAVX512(values[:whole], &f.keys, uint64(shift), mask, highs)
		values = values[whole:]
	}
	if f.hashes != nil {
		t := f.hashes()
		for i, value := range values {
			high, low := uint64(value)>>shift, uint64(value)&mask
			high = wrapped(high-highs+t.at(0, low), highs)
			low ^= t.at(1, high)
			high = wrapped(high-highs+t.at(2, low), highs)
			low ^= t.at(3, high)
			high = wrapped(high-highs+t.at(4, low), highs)
			values[i] = int64(high<<shift | (low ^ t.at(5, high)))
		}
		return
	}
	// Two rounds at a time go over all the values, so that the CPU can overlap the multiplications of several.
	for round := 0; round < rounds; round += 2 {
		for i, value := range values {
			high, low := uint64(value)>>shift, uint64(value)&mask
			high = wrapped(high-highs+f.hash(round, low), highs)
			values[i] = int64(high<<shift | (low ^ f.hash(round+1, high)))
		}
	}
}

func (f *network) decrypt(values []int64) {
	shift, highs := f.lowBits&63, f.highs
	mask := uint64(1)<<shift - 1
	if whole := len(values) &^ (vectorValues - 1); f.vector && whole > 0 {
		decryptAVX512(values[:whole], &f.keys, uint64(shift), mask, highs)
		values = values[whole:]
	}
	if f.hashes != nil {
		t := f.hashes()
		for i, value := range values {
			high := uint64(value) >> shift
			low := uint64(value)&mask ^ t.at(5, high)
			high = wrapped(high-t.at(4, low), highs)
			low ^= t.at(3, high)
			high = wrapped(high-t.at(2, low), highs)
			low ^= t.at(1, high)
			values[i] = int64(wrapped(high-t.at(0, low), highs)<<shift | low)
		}
		return
	}
	for round := rounds - 2; round >= 0; round -= 2 {
		for i, value := range values {
			high := uint64(value) >> shift
			low := uint64(value)&mask ^ f.hash(round+1, high)
			values[i] = int64(wrapped(high-f.hash(round, low), highs)<<shift | low)
		}
	}
}
