package cluster

import (
	"fmt"

	"github.com/tproc/tproc/internal/outputs"
	"github.com/tproc/tproc/internal/plan"
	"github.com/tproc/tproc/internal/storage"
)

// inputWeight is what opening and publishing the files of one input is worth, in bytes.
const inputWeight = 32 << 10

// load is what the division needs to know about an input. It depends on no machine and no option, so all shards agree on it.
type load struct {
	weight    int64 // the bytes read and written
	divisible bool
	// pathsMayChange is set if zero points may be left out, which can change the number of pieces of a split.
	pathsMayChange bool
	// For notices: the heaviest output that one shard must write, and the heaviest tensor that is measured as a whole.
	unshared, measured heaviest
}

type heaviest struct {
	notice string
	weight int64
}

func loadOf(draft *plan.Draft) *load {
	files, written := draft.Group.Files, draft.Item.OutputSize+1
	l := &load{divisible: len(files) > 1, weight: inputWeight + draft.Group.Size() + written}
	for i, file := range files {
		why := whyNotShared(file)
		l.divisible = l.divisible || why == ""
		if weight := scaled(l.weight, draft.Sizes[i], written); why != "" && weight > l.unshared.weight {
			notice := fmt.Sprintf("one shard writes all of %s, since %s; set the output's split to spread the work", file.Path, why)
			l.unshared = heaviest{notice, weight}
		}
		for _, t := range file.Header.Tensors {
			if t.Quant == nil {
				continue
			}
			l.pathsMayChange = l.pathsMayChange || len(files) > 1 && t.Quant.ZeroPoint != nil
			weight := scaled(l.weight, min(t.Bytes(), written), written)
			if why == "" && draft.Passes[t.Name] > 1 && weight > l.measured.weight {
				notice := fmt.Sprintf("each shard of tensor %q in %s may read all of it, to measure or check it", t.Name, file.Path)
				l.measured = heaviest{notice, weight}
			}
		}
	}
	return l
}

// whyNotShared says why shards cannot fill a file together, or returns "" if they can.
func whyNotShared(file *outputs.File) string {
	switch {
	case file.Format.IsTree():
		return ""
	case !storage.CanShare(file.Path):
		return "an object is uploaded by one process"
	case file.Layout.Size < 0:
		return "it is compressed or text, so its size depends on the data"
	case !file.Layout.Scattered:
		return "its header or bitmaps depend on the data"
	}
	return ""
}

// writer says who writes a file of an input that several shards share.
type writer int

const (
	allShards writer = iota // they fill a shared file, and the finish publishes it
	oneShard                // which publishes it too
	theFinish               // since the file holds no tensor
	byChunks                // each shard writes some files of a folder, and the finish publishes it
)

func writerOf(file *outputs.File) writer {
	switch {
	case len(file.Header.Tensors) == 0:
		return theFinish
	case file.Format.IsTree():
		return byChunks
	case whyNotShared(file) != "":
		return oneShard
	}
	return allShards
}
