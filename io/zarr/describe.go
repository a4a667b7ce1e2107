package zarr

import (
	"fmt"
	"strings"

	"github.com/tproc/tproc/io/format"
)

// DescribeChunks implements format.ChunkDescriber.
func (a *array) DescribeChunks() format.ChunkEncoding {
	var names []string
	if a.innerChecksum {
		names = append(names, checksumCodec)
	}
	switch a.compressor {
	case noCompressor:
	case bloscCompressor:
		names = append(names, fmt.Sprintf("blosc-%v:%d", a.inner, a.level), bloscShuffles[a.shuffle])
	default:
		names = append(names, fmt.Sprintf("%s:%d", a.compressor, a.level))
	}
	if a.checksum {
		names = append(names, checksumCodec)
	}
	if names == nil {
		names = []string{"none"}
	}
	fill := strings.Trim(strings.Join(strings.Fields(string(a.fillText)), " "), `"`)
	return format.ChunkEncoding{Codec: strings.Join(names, ", "), FillValue: fill}
}
