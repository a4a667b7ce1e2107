package zarr

import (
	"cmp"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/tproc/tproc/internal/pyjson"
	"github.com/tproc/tproc/io/blosc"
	"github.com/tproc/tproc/tensor"
)

const (
	checksumCodec = "crc32c"
	checksumBytes = 4
)

var castagnoli = sync.OnceValue(func() *crc32.Table { return crc32.MakeTable(crc32.Castagnoli) })

// codecs is what is done to the bytes of a chunk.
type codecs struct {
	compression
	// checksum follows the compressed bytes, and innerChecksum the bytes before they are compressed.
	checksum, innerChecksum bool
}

// compressor is one of the ways to compress.
type compressor string

const (
	noCompressor    compressor = ""
	zstdCompressor  compressor = "zstd"
	gzipCompressor  compressor = "gzip"
	zlibCompressor  compressor = "zlib"
	bloscCompressor compressor = "blosc"
)

// compression is a compressor with its settings.
type compression struct {
	compressor compressor
	level      int
	// For zstd:
	frameChecksum bool
	// For Blosc:
	inner   blosc.Compressor
	shuffle blosc.Shuffle
}

// namedCompressions are those that an output can be given, with zarr-python's default levels.
var namedCompressions = []struct {
	name string
	compression
}{
	{"none", compression{}},
	{"zstd", compression{compressor: zstdCompressor}},
	{"blosc-lz4", compression{compressor: bloscCompressor, level: 5, inner: blosc.LZ4, shuffle: blosc.ByteShuffle}},
	{"blosc-zstd", compression{compressor: bloscCompressor, level: 5, inner: blosc.Zstd, shuffle: blosc.ByteShuffle}},
	{"gzip", compression{compressor: gzipCompressor, level: 5}},
	{"zlib", compression{compressor: zlibCompressor, level: 1}},
}

// levels gives the range that the specification allows.
func (c compressor) levels() (low, high int) {
	switch c {
	case noCompressor:
		return 0, 0
	case zstdCompressor:
		return -131072, 22
	}
	return 0, 9
}

// parseCompression reads a name, perhaps with a level, as in zstd:9.
func parseCompression(text string) (compression, error) {
	name, level, hasLevel := strings.Cut(text, ":")
	var names []string
	for _, row := range namedCompressions {
		names = append(names, row.name)
		if row.name != name {
			continue
		}
		if !hasLevel {
			return row.compression, nil
		}
		var err error
		row.level, err = strconv.Atoi(level)
		if low, high := row.compressor.levels(); err != nil || row.level < low || row.level > high {
			return compression{}, fmt.Errorf("%s has the levels %d to %d, and not %q", name, low, high, level)
		}
		return row.compression, nil
	}
	return compression{}, fmt.Errorf("zarr has no compression %q; it has %s", text, strings.Join(names, ", "))
}

var bloscShuffles = []string{blosc.NoShuffle: "noshuffle", blosc.ByteShuffle: "shuffle", blosc.BitShuffle: "bitshuffle"}

// addCodec notes a codec that works on bytes. Its settings matter only to an output that keeps them.
func (a *array) addCodec(codec extension) error {
	settings := codec.Configuration
	c := compression{compressor: compressor(strings.TrimPrefix(codec.Name, "numcodecs.")), level: pyjson.Get[int](settings, "level")}
	switch c.compressor {
	case checksumCodec:
		if a.checksum || pyjson.Get[string](settings, "location") == "start" {
			return unsupported("codec", codec.Name+" in that place")
		}
		a.checksum = true
		return nil
	case zstdCompressor:
		c.frameChecksum = pyjson.Get[bool](settings, "checksum")
	case bloscCompressor:
		if err := c.configureBlosc(settings, a.typ); err != nil {
			return err
		}
	case gzipCompressor, zlibCompressor:
		if c.level < 0 {
			c.level = 6 // what zlib takes -1 for
		}
	default:
		return unsupported("codec", codec.Name)
	}
	if a.compressor != noCompressor {
		return unsupported("codec", codec.Name+" after "+string(a.compressor))
	}
	low, high := c.compressor.levels()
	c.level = min(max(c.level, low), high)
	a.codecs = codecs{compression: c, innerChecksum: a.checksum}
	return nil
}

func (c *compression) configureBlosc(settings pyjson.Object, t tensor.Type) error {
	c.level = pyjson.Get[int](settings, "clevel")
	switch name := cmp.Or(pyjson.Get[string](settings, "cname"), "lz4"); name {
	case "lz4", "lz4hc", "blosclz": // tproc writes the last two as lz4
		c.inner = blosc.LZ4
	case "zstd":
		c.inner = blosc.Zstd
	case "zlib":
		c.inner = blosc.Zlib
	default:
		return unsupported("Blosc compressor", name)
	}
	c.shuffle = parseShuffle(settings, t)
	return nil
}

// parseShuffle reads a name in version 3. Version 2 has a number, which is -1 for the shuffle that suits the type.
func parseShuffle(settings pyjson.Object, t tensor.Type) blosc.Shuffle {
	if named := slices.Index(bloscShuffles, pyjson.Get[string](settings, "shuffle")); named >= 0 {
		return blosc.Shuffle(named)
	}
	switch number := pyjson.Get[int](settings, "shuffle"); {
	case number == int(blosc.NoShuffle):
		return blosc.NoShuffle
	case number == int(blosc.BitShuffle) || number < 0 && t.Size() == 1:
		return blosc.BitShuffle
	}
	return blosc.ByteShuffle
}

func (c compression) bloscOptions(t tensor.Type) blosc.Options {
	const widest = 255
	options := blosc.Options{Compressor: c.inner, Level: c.level, Shuffle: c.shuffle, TypeSize: t.Size()}
	if t.Size() > widest {
		options.TypeSize = 1
	}
	return options
}

// asCodec gives the metadata of a compression. It has no name if there is none.
func (c compression) asCodec(version int, t tensor.Type) extension {
	e := extension{Name: string(c.compressor)}
	set := func(key string, value []byte) { e.Configuration = e.Configuration.With(key, value) }
	if c.compressor == bloscCompressor {
		set("cname", pyjson.Encode(c.inner.String()))
		set("clevel", pyjson.Encode(c.level))
		set("shuffle", pyjson.Encode(c.shuffle))
		set("blocksize", pyjson.Encode(0))
	} else {
		set("level", pyjson.Encode(c.level))
	}
	switch {
	case version == 2: // it has no other settings that all readers know
	case c.compressor == bloscCompressor:
		set("shuffle", pyjson.Encode(bloscShuffles[c.shuffle]))
		set("typesize", pyjson.Encode(c.bloscOptions(t).TypeSize))
	case c.compressor == zstdCompressor:
		set("checksum", pyjson.Encode(c.frameChecksum))
	}
	return e
}

var errChecksum = errors.New("it fails its checksum")
