package blosc

import (
	"bytes"
	"encoding/binary"
	"io"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/tproc/tproc/internal/must"
)

// inMemory is a source from whose own memory a Reader can decode.
type inMemory []byte

func (m inMemory) Bytes() []byte { return m }

func (m inMemory) ReadAt(p []byte, offset int64) (int, error) {
	return bytes.NewReader(m).ReadAt(p, offset)
}

// file is a destination that grows as it is written.
type file []byte

func (f *file) WriteAt(p []byte, offset int64) (int, error) {
	if missing := int(offset) + len(p) - len(*f); missing > 0 {
		*f = append(*f, make([]byte, missing)...)
	}
	return copy((*f)[offset:], p), nil
}

// samples gives the chunks that c-blosc made, by name.
func samples() map[string][]byte {
	chunks := map[string][]byte{}
	for _, path := range must.Get(filepath.Glob("testdata/*.blosc")) {
		chunks[filepath.Base(path)] = must.Get(os.ReadFile(path))
	}
	return chunks
}

// image gives n bytes of uint16 pixels: a smooth signal with noise, which compresses about twofold.
func image(n int) []byte {
	random := rand.New(rand.NewPCG(1, 2))
	data := make([]byte, 0, n+1)
	for i := 0; len(data) < n; i++ {
		signal := 1000 + 600*math.Sin(float64(i%1024)/150)*math.Cos(float64(i/1024)/200)
		pixel := signal + math.Sqrt(signal)*random.NormFloat64()
		data = binary.LittleEndian.AppendUint16(data, uint16(pixel))
	}
	return data[:n]
}

func encode(o Options, data []byte) []byte { return must.Get(NewEncoder(o)).Append(nil, data) }

// decode reads a chunk in pieces of the given length, and gives the data up to the first error.
func decode(r *Reader, source io.ReaderAt, size, piece int) ([]byte, error) {
	if err := r.Reset(source, int64(size)); err != nil {
		return nil, err
	}
	var data bytes.Buffer
	// Hiding ReadFrom makes the copy use the buffer.
	_, err := io.CopyBuffer(struct{ io.Writer }{&data}, r, make([]byte, piece))
	return data.Bytes(), err
}

// checkDecodes reads a chunk from memory and through ReadAt.
func checkDecodes(t *testing.T, r *Reader, chunk, want []byte, piece int) {
	t.Helper()
	for _, source := range []io.ReaderAt{inMemory(chunk), bytes.NewReader(chunk)} {
		got, err := decode(r, source, len(chunk), piece)
		if err != nil || r.Len() != int64(len(want)) || !bytes.Equal(got, want) {
			t.Fatalf("from %T in pieces of %d: error %v, or wrong data: %d bytes for %d", source, piece, err, len(got), len(want))
		}
	}
}
