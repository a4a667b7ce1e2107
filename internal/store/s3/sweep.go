package s3

import "slices"

const (
	maxSweeps = 16
	maxDepth  = 40
	// slack is by how many large blocks a read may miss a sweep and still be part of it.
	slack = 2
)

// sweep is a series of reads that moves through an object, forward or backward, roughly in order. The cache reads ahead
// of each sweep. Its positions and distances are in large blocks.
type sweep struct {
	in          *input
	first, last int64 // the blocks [first, last] of the read that has got furthest
	direction   int64 // 1, -1, or 0 until it has moved
	travelled   int64
	used        int64 // the value of cache.served at the sweep's latest read
}

func (s *sweep) front() int64 {
	if s.direction < 0 {
		return s.first
	}
	return s.last
}

// sweepNear returns the sweep that a read of these blocks continues, if any.
func (c *cache) sweepNear(in *input, first, last int64) (nearest *sweep) {
	nearestGap := int64(slack + 1)
	for _, s := range c.sweeps {
		if gap := max(first-s.last, s.first-last, 0); s.in == in && gap < nearestGap {
			nearest, nearestGap = s, gap
		}
	}
	return nearest
}

// follow records a read in the sweep that it continues, or in a new one.
func (c *cache) follow(in *input, first, last int64) *sweep {
	s := c.sweepNear(in, first, last)
	if s == nil {
		s = &sweep{in: in, first: first, last: last}
		c.sweeps = append(c.sweeps[max(len(c.sweeps)+1-maxSweeps, 0):], s)
	}
	s.used = c.served
	c.dropSweeps(func(s *sweep) bool { return c.served-s.used > c.capacity*c.large })

	direction := int64(1)
	step := last - s.last
	if step <= 0 {
		direction = -1
		step = s.first - first
	}
	// A read behind the front comes from a slower worker, and is ignored. Only a sweep that has barely started may
	// reverse its direction.
	if step <= 0 || direction != s.direction && s.travelled > slack {
		return s
	}
	if direction != s.direction {
		s.direction = direction
		s.travelled = 0
	}
	s.first = first
	s.last = last
	s.travelled += step
	return s
}

func (c *cache) dropSweeps(isOver func(*sweep) bool) { c.sweeps = slices.DeleteFunc(c.sweeps, isOver) }

// depth is how far to read ahead of s. It grows with what has been read, so that little is wasted
// when the sweep stops, up to an even share of the cache.
func (c *cache) depth(s *sweep) int64 {
	share := c.capacity/int64(len(c.sweeps)) - (s.last - s.first + 2)
	return max(min(2*s.travelled, share, maxDepth), 0)
}

// isWanted reports whether a sweep is reading a block, has only just passed it, or is about to reach it.
func (c *cache) isWanted(key blockKey) bool {
	return key.size == c.large && slices.ContainsFunc(c.sweeps, func(s *sweep) bool {
		below, above := int64(1), c.depth(s)
		if s.direction < 0 {
			below, above = above, below
		}
		return s.in == key.in && s.first-below <= key.index && key.index <= s.last+above
	})
}
