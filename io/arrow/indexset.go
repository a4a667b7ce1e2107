package arrow

import (
	"iter"
	"math/bits"

	"github.com/tproc/tproc/io/tables"
)

// indexSet is a set of indexes into a dictionary. It is a bitmap that stores only the blocks with a member,
// so a few indexes into a huge dictionary take little time and memory. It is filled, then sealed, and then read.
type indexSet struct {
	blocks []*indexBlock // nil where there is no member
	memory *tables.Budget
	sealed bool
}

const blockIndexes = 512

type indexBlock struct {
	words  [blockIndexes / 64]uint64
	before int64 // counts the members of earlier blocks
}

// bitOf gives the place of an index in its block.
func bitOf(index int64) (word int64, mask uint64) {
	return index % blockIndexes / 64, 1 << (index & 63)
}

// blockOf gives nil if the block of an index has no member.
func (s *indexSet) blockOf(index int64) *indexBlock {
	if index/blockIndexes >= int64(len(s.blocks)) {
		return nil
	}
	return s.blocks[index/blockIndexes]
}

func (s *indexSet) add(index int64) error {
	if s.blockOf(index) == nil {
		if err := s.addBlock(index / blockIndexes); err != nil {
			return err
		}
	}
	word, mask := bitOf(index)
	s.blocks[index/blockIndexes].words[word] |= mask
	return nil
}

func (s *indexSet) addBlock(number int64) error {
	const blockBytes, pointerBytes = 80, 8
	missing := max(0, number+1-int64(len(s.blocks)))
	if err := s.memory.Spend(blockBytes+pointerBytes*missing, "the list of the dictionary values in use"); err != nil {
		return err
	}
	s.blocks = append(s.blocks, make([]*indexBlock, missing)...)
	s.blocks[number] = &indexBlock{}
	return nil
}

// seal ends the adding, and counts the members.
func (s *indexSet) seal() (count int64) {
	s.sealed = true
	for _, block := range s.blocks {
		if block != nil {
			block.before = count
			count += countOnes(block.words[:])
		}
	}
	return count
}

func countOnes(words []uint64) (count int64) {
	for _, word := range words {
		count += int64(bits.OnesCount64(word))
	}
	return count
}

// rank counts the members that are less than a member.
func (s *indexSet) rank(index int64) (rank int64, found bool) {
	block := s.blockOf(index)
	word, mask := bitOf(index)
	if block == nil || block.words[word]&mask == 0 {
		return 0, false
	}
	return block.before + countOnes(block.words[:word]) + int64(bits.OnesCount64(block.words[word]&(mask-1))), true
}

// between gives the members in [start, end), in order.
func (s *indexSet) between(start, end int64) iter.Seq[int64] {
	return func(yield func(int64) bool) {
		for number := start / blockIndexes; number*blockIndexes < end && number < int64(len(s.blocks)); number++ {
			if s.blocks[number] == nil {
				continue
			}
			for i, word := range &s.blocks[number].words {
				wordStart := number*blockIndexes + 64*int64(i)
				if start > wordStart {
					word &^= 1<<(start-wordStart) - 1
				}
				for ; word != 0; word &= word - 1 {
					index := wordStart + int64(bits.TrailingZeros64(word))
					if index >= end || !yield(index) {
						return
					}
				}
			}
		}
	}
}

func (s *indexSet) hasAny(start, end int64) bool {
	for range s.between(start, end) {
		return true
	}
	return false
}

// eachStretch visits the stretches of consecutive members in [start, end).
func (s *indexSet) eachStretch(start, end int64, visit func(first, count int64)) {
	var first, count int64
	for index := range s.between(start, end) {
		if count > 0 && index != first+count {
			visit(first, count)
			count = 0
		}
		if count == 0 {
			first = index
		}
		count++
	}
	if count > 0 {
		visit(first, count)
	}
}
