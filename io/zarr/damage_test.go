package zarr

import (
	"encoding/binary"
	"hash/crc32"
	"testing"

	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/io/format/formattest"
	"github.com/tproc/tproc/tensor"
)

var compressions = []string{"none", "zstd", "gzip", "blosc-lz4", "blosc-zstd", "zlib"}

// oneChunk gives a store of so many bytes, and the key of its chunk.
func oneChunk(t testing.TB, compression string, length int64, inShard bool) (stored files, key string) {
	file, data := ramp(tensor.Uint8, length)
	options := format.WriteOptions{Nameless: true, Compression: compression}
	if compression == "zlib" {
		return mustWrite(t, Version2, file, data, options), "0"
	}
	if inShard {
		options.Shards = tensor.Shape{-1}
	}
	return mustWrite(t, Format, file, data, options), "c/0"
}

func withChecksum(content string) string {
	return string(binary.LittleEndian.AppendUint32([]byte(content), crc32.Checksum([]byte(content), crc32.MakeTable(crc32.Castagnoli))))
}

func indexOf(offset, length uint64) string {
	return withChecksum(string(tensor.AsBytes([]uint64{offset, length})))
}

func flipped(content string, at int) string {
	changed := []byte(content)
	changed[at] ^= 1
	return string(changed)
}

func TestADamagedChunkIsAnErrorWithItsKey(t *testing.T) {
	const length = 1000
	for _, compression := range compressions {
		t.Run(compression, func(t *testing.T) {
			plain, key := oneChunk(t, compression, length, false)
			sharded, _ := oneChunk(t, compression, length, true)
			shorter, _ := oneChunk(t, compression, length-1, false)
			longer, _ := oneChunk(t, compression, length+1, false)
			bomb, _ := oneChunk(t, compression, 1<<20, false)
			whole := plain[key]
			for _, chunk := range []string{"", whole[:1], whole[:len(whole)/2], whole[:len(whole)-1], shorter[key], longer[key], bomb[key]} {
				_, _, err := tryRead(t, plain.with(key, chunk))
				formattest.WantError(t, err, `chunk "`+key+`"`)
				if compression != "zlib" {
					_, _, err = tryRead(t, sharded.with(key, chunk+indexOf(0, uint64(len(chunk)))))
					formattest.WantError(t, err, `in shard "`+key+`"`)
				}
			}
		})
	}
}

func TestChecksumsAreCompared(t *testing.T) {
	const chunk = "abcd"
	outer := array3.edited(t, nodeFile, little, little+`,"crc32c"`)
	wantBytes(t, outer.with("c/0", withChecksum(chunk)), []byte(chunk))
	_, _, err := tryRead(t, outer.with("c/0", flipped(withChecksum(chunk), 0)))
	formattest.WantError(t, err, `chunk "c/0": it fails its checksum`)

	// The last four bytes of this chunk are not the checksum of the first four.
	for _, compressor := range []string{"zstd", "gzip", "blosc"} {
		compressed, key := oneChunk(t, map[string]string{"zstd": "zstd", "gzip": "gzip", "blosc": "blosc-lz4"}[compressor], 8, false)
		inner := array3.edited(t, nodeFile, little, little+`,"crc32c","`+compressor+`"`)
		_, _, err = tryRead(t, inner.with(key, compressed[key]))
		formattest.WantError(t, err, `chunk "c/0": it fails its checksum`)
	}

	// These end with a checksum of their own, after which gzip has the length.
	for compression, fromEnd := range map[string]int{"gzip": 5, "zlib": 1} {
		stored, key := oneChunk(t, compression, 100, false)
		_, _, err = tryRead(t, stored.with(key, flipped(stored[key], len(stored[key])-fromEnd)))
		formattest.WantError(t, err, "checksum")
	}
}

func TestADamagedIndexIsAnErrorWithItsKey(t *testing.T) {
	stored, key := oneChunk(t, "none", 4, true)
	wantBytes(t, stored.with(key, "..abcd"+indexOf(2, 4)), []byte("abcd"))
	for _, c := range []struct{ shard, want string }{
		{"", "cut short"},
		{"abcd" + flipped(indexOf(0, 4), 0), "index fails its checksum"},
		{"abcd" + indexOf(0, 4)[:19], "index fails its checksum"},
		{"abcd" + indexOf(100, 4), "cut short"},
		{"abcd" + indexOf(1<<64-1, 4), "its index puts"},
	} {
		_, _, err := tryRead(t, stored.with(key, c.shard))
		formattest.WantError(t, err, c.want)
		formattest.WantError(t, err, `shard "c/0"`)
	}
}
