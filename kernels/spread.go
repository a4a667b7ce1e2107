package kernels

import "github.com/tproc/tproc/tensor"

// Spreading describes a matrix of values whose rows are divided into blocks, each with one parameter.
type Spreading struct {
	Rows, Columns int
	Lead, Group   int // how many values are in a row's first block, and in each later one
	Step          int // how far apart two consecutive rows' first parameters are; 0 if the rows share them
}

// Spread repeats each block's parameter once per value, as np.repeat does, and returns the result, which is the start
// of buffer. It may overwrite the rest of buffer too.
func Spread[T float](buffer, parameters []T, s Spreading) []T {
	s.Lead, s.Group = min(s.Lead, s.Columns), min(s.Group, s.Columns)
	dst := buffer[:s.Rows*s.Columns]
	if s.Step == 0 && s.Rows > 1 {
		s.Rows = 1
		for done := len(Spread(buffer, parameters, s)); done < len(dst); {
			done += copy(dst[done:], dst[:done])
		}
		return dst
	}
	done := 0
	if room := len(buffer) - s.Group - vectorStep; sizeOf[T]() == 4 && s.Group > 1 && vectorPart(room, 1) >= s.Columns {
		done = min(s.Rows, room/s.Columns)
		_ = parameters[(done-1)*s.Step+tensor.CeilDiv(s.Columns-s.Lead, s.Group)] // the assembly checks no bounds
		k := spreadWide
		if s.Group <= 8 {
			k = spreadNarrow
		}
		k.run(&arguments{
			dst: address(dst), src: address(parameters), n: done, group: s.Group, step: s.Lead,
			constants: constants{uint64(s.Columns), uint64(s.Step)},
		})
	}
	for row := done; row < s.Rows; row++ {
		spreadRow(dst[row*s.Columns:][:s.Columns], parameters[row*s.Step:], s.Lead, s.Group)
	}
	return dst
}

func spreadRow[T float](dst, parameters []T, lead, group int) {
	if group == 1 {
		copy(dst, parameters[:len(dst)])
		return
	}
	for block, n := 0, lead; len(dst) > 0; block, n = block+1, min(group, len(dst)) {
		for i := range dst[:n] {
			dst[i] = parameters[block]
		}
		dst = dst[n:]
	}
}
