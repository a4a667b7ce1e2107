package rows

import (
	"math/bits"
	"sync"
)

const (
	rounds = 6
	// maxTableBits bounds the halves whose hashes are looked up, which is faster than computing them.
	maxTableBits = 16
)

// network is a Feistel network on the values high<<lowBits | low, where high is less than highs.
// Its even rounds add a hash of low to high, and its odd rounds flip bits of low by a hash of high.
type network struct {
	lowBits uint
	highs   uint64
	keys    [rounds]uint64
	hashes  func() *[rounds][]uint16 // by round and half; nil above maxTableBits
}

func newNetwork(n uint64, random func(int64) uint64) *network {
	f := &network{lowBits: uint(bits.Len64(n-1)+1) / 2}
	f.highs = (n-1)>>f.lowBits + 1
	for round := range f.keys {
		f.keys[round] = random(int64(round))
	}
	if f.lowBits <= maxTableBits {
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

func (f *network) tabulate() *[rounds][]uint16 {
	var hashes [rounds][]uint16
	for round := range hashes {
		hashes[round] = make([]uint16, 1<<f.lowBits)
		for half := range hashes[round] {
			hashes[round][half] = uint16(f.hash(round, uint64(half)))
		}
	}
	return &hashes
}

// wrapped adds the modulus to a difference that has gone below zero. A branch would be mispredicted half the time.
func wrapped(difference, modulus uint64) uint64 {
	return difference + modulus&uint64(int64(difference)>>63)
}

// encrypt runs two rounds at a time over all the values, so that the CPU can overlap the work on several.
func (f *network) encrypt(values []int64) {
	shift, highs := f.lowBits&63, f.highs
	mask := uint64(1)<<shift - 1
	for round := 0; round < rounds; round += 2 {
		if f.hashes != nil {
			hashes := f.hashes()
			encryptByTables(values, hashes[round], hashes[round+1], highs, shift)
			continue
		}
		for i, value := range values {
			high, low := uint64(value)>>shift, uint64(value)&mask
			high = wrapped(high+f.hash(round, low)-highs, highs)
			values[i] = int64(high<<shift | (low ^ f.hash(round+1, high)))
		}
	}
}

func (f *network) decrypt(values []int64) {
	shift, highs := f.lowBits&63, f.highs
	mask := uint64(1)<<shift - 1
	for round := rounds - 2; round >= 0; round -= 2 {
		if f.hashes != nil {
			hashes := f.hashes()
			decryptByTables(values, hashes[round], hashes[round+1], highs, shift)
			continue
		}
		for i, value := range values {
			high := uint64(value) >> shift
			low := uint64(value)&mask ^ f.hash(round+1, high)
			values[i] = int64(wrapped(high-f.hash(round, low), highs)<<shift | low)
		}
	}
}

func encryptByTables(values []int64, first, second []uint16, highs uint64, shift uint) {
	shift &= 63
	for i, value := range values {
		low := uint64(value) & uint64(len(first)-1)
		high := wrapped(uint64(value)>>shift+uint64(first[low])-highs, highs)
		values[i] = int64(high<<shift | (low ^ uint64(second[high])))
	}
}

func decryptByTables(values []int64, first, second []uint16, highs uint64, shift uint) {
	shift &= 63
	for i, value := range values {
		high := uint64(value) >> shift
		low := (uint64(value) ^ uint64(second[high])) & uint64(len(first)-1)
		values[i] = int64(wrapped(high-uint64(first[low]), highs)<<shift | low)
	}
}
