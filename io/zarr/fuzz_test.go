package zarr

import (
	"testing"

	"github.com/tproc/tproc/internal/must"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/io/format/formattest"
)

// checkStore requires that a store is refused in one line, or survives writing and reading again in both versions.
func checkStore(t *testing.T, stored files) {
	const mostBytes = 1 << 16 // a few bytes of metadata can describe any amount of the fill value
	file, err := Format.Read(t.Context(), memoryTree{files: stored}, formattest.Options())
	if err != nil {
		formattest.WantError(t, err, "")
		return
	}
	defer func() { must.OK(t, file.Close()) }()
	for _, x := range file.Tensors {
		if a := x.Native.(*array); x.Bytes() > mostBytes || a.chunkBytes() > mostBytes || a.chunksInFile() > mostBytes {
			return
		}
	}
	data, err := formattest.Load(file)
	if err != nil {
		formattest.WantError(t, err, "")
		return
	}
	for _, to := range []format.Format{Format, Version2} {
		written, err := tryWrite(t, to, file, data, format.WriteOptions{Nameless: true, Compression: "none"})
		if err != nil {
			formattest.WantError(t, err, "")
			continue
		}
		again, againData := mustRead(t, written)
		formattest.WantSame(t, again, againData, file, data)
	}
}

func FuzzMetadata2(f *testing.F) {
	stored := loadFiles(f, "testdata/v2_fortran_big_endian.zarr")
	f.Add(stored[arrayFile], `{"_ARRAY_DIMENSIONS":["y","x"],"missing_value":NaN}`)
	f.Add(loadFiles(f, "testdata/v2_blosc.zarr")[arrayFile], `{"_FillValue":1.5}`)
	for _, dtype := range []string{">c8", "<U2", "|S3", "|V2", "<m8[5s]", "bfloat16"} {
		f.Add(array2.edited(f, arrayFile, "<i2", dtype)[arrayFile], `{"_ARRAY_DIMENSIONS":["x"]}`)
	}
	f.Fuzz(func(t *testing.T, metadata, attributes string) {
		checkStore(t, stored.with(arrayFile, metadata).with(attributesFile, attributes))
	})
}

func FuzzMetadata3(f *testing.F) {
	for _, path := range formattest.Glob(f, "testdata/v3*") {
		f.Add(loadFiles(f, path)[nodeFile])
	}
	for _, typ := range []string{`"complex64"`, `"r16"`, `{"name":"numpy.datetime64","configuration":{"unit":"s","scale_factor":2}}`} {
		f.Add(array3.edited(f, nodeFile, `"int16"`, typ).edited(f, nodeFile, `{},`, `{"_FillValue":[1,2]},"dimension_names":["x"],`)[nodeFile])
	}
	f.Add(group3)
	stored := loadFiles(f, "testdata/v3_shards.zarr")
	f.Fuzz(func(t *testing.T, metadata string) { checkStore(t, stored.with(nodeFile, metadata)) })
}

// The index has no checksum, which would stop nearly every input.
func FuzzShard(f *testing.F) {
	stored := array3.edited(f, nodeFile, little, sharding(little, little))
	f.Add("abcd" + indexOf(2, 2)[:entryBytes] + indexOf(0, 2)[:entryBytes])
	f.Add("ab" + indexOf(0, 2)[:entryBytes] + indexOf(1<<64-1, 1<<64-1)[:entryBytes])
	f.Fuzz(func(t *testing.T, shard string) { checkStore(t, stored.with("c/0", shard)) })
}

func FuzzChunk(f *testing.F) {
	stores, keys := make([]files, len(compressions)), make([]string, len(compressions))
	for i, compression := range compressions {
		stores[i], keys[i] = oneChunk(f, compression, 600, false)
		f.Add(uint(i), stores[i][keys[i]])
	}
	f.Fuzz(func(t *testing.T, kind uint, chunk string) {
		kind %= uint(len(stores))
		checkStore(t, stores[kind].with(keys[kind], chunk))
	})
}
