// Package zarr reads and writes Zarr stores of versions 2 and 3.
//
// A store is a folder. It is one array, or a group, which holds arrays and other groups in subfolders. Each such node has
// its metadata in JSON. An array is cut into a grid of chunks, which are encoded on their own. A chunk is a file, or one of
// the several in a shard. A chunk that is missing holds only the array's fill value.
package zarr

import "github.com/tproc/tproc/io/format"

// The files that hold metadata.
const (
	nodeFile         = "zarr.json" // version 3 has no other
	arrayFile        = ".zarray"
	groupFile        = ".zgroup"
	attributesFile   = ".zattrs"
	consolidatedFile = ".zmetadata"
)

// Format reads both versions, and writes version 3.
var Format = newFormat(3)

// Version2 is Format, but writes version 2.
var Version2 = newFormat(2)

var formatNames = map[int]string{2: "zarr-v2", 3: "zarr"}

func newFormat(version int) format.Format {
	return format.Format{
		Name: formatNames[version], Extensions: []string{".zarr"}, Markers: []string{nodeFile, arrayFile, groupFile},
		Indexed: true, Chunked: true, Read: read,
		Plan: func(file *format.File, options format.WriteOptions) (*format.Layout, error) {
			return plan(file, options, version)
		},
	}
}
