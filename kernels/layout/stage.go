package layout

import "unsafe"

const (
	stageRows     = 64
	stageRowBytes = 448
	// stagePitch is the distance between the buffer's rows, chosen to spread them over all the sets of the cache.
	stagePitch = stageRowBytes + 2*cacheLine
	// maxStagedStep is the longest stride of the input that a gather packs well.
	maxStagedStep = 8
)

// stage transposes elements of 1 or 2 bytes in two steps: it packs rows of the input into a buffer, and then transposes
// the buffer. That suits rows that have gaps, and rows that evict each other from the cache. For any other job it does
// nothing and returns false.
func (j *job) stage(largest vectors) bool {
	if j.width > 2 || j.rank < 2 || largest.gather == 0 {
		return false
	}
	write := j.axes[0]
	if write.to != j.width || write.n < 16 || abs(write.from) < cacheLine {
		return false
	}
	for i, read := range j.axes[:j.rank] {
		if read.from != 0 && abs(read.from) <= maxStagedStep && read.n >= 48 && read.n*write.n >= 4096 {
			j.axes[i] = j.axes[j.rank-1]
			j.runStaged(largest, write, read, loops(j.axes[1:j.rank-1]).nearestFirst())
			return true
		}
	}
	return false
}

func (j *job) runStaged(largest vectors, write, read axis, outer loops) {
	var room [stageRows * stagePitch]byte
	width := j.width
	pack := job{dst: unsafe.Pointer(&room), src: j.src, srcStart: j.srcStart, srcEnd: j.srcEnd}
	turn := job{dst: j.dst, dstSpan: j.dstSpan, src: unsafe.Pointer(&room), srcEnd: len(room)}
	outer.each(j.to, j.from, func(to, from int) {
		for r := 0; r < read.n; r += stageRowBytes / width {
			for w := 0; w < write.n; w += stageRows {
				read, write := read.slice(r, stageRowBytes/width), write.slice(w, stageRows)
				pack.runPlane(largest, width, 0, from+r*read.from+w*write.from,
					axis{read.n, width, read.from}, axis{write.n, stagePitch, write.from})
				turn.runPlane(largest, width, to+r*read.to+w*write.to, 0,
					axis{write.n, width, stagePitch}, axis{read.n, read.to, width})
			}
		}
	})
}

// runPlane copies two axes between the job's buffers, without staging.
func (j *job) runPlane(largest vectors, width, to, from int, inner, outer axis) {
	j.to, j.from = to, from
	j.width = width
	j.count = 1
	j.rank = 0
	j.add(inner)
	j.add(outer)
	var t transposition
	switch {
	case j.count < fewElements:
		j.move()
	case t.plan(j, largest.transpose):
		t.run(j)
	case !j.gather(largest.gather, j.moveCost()):
		j.move()
	}
}
