package pickle

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"reflect"
	"strings"
	"testing"

	"github.com/tproc/tproc/internal/must"
)

func load(ctx context.Context, text string, options Options) (Loaded, error) {
	return Load(ctx, func(read func(io.Reader) error) error { return read(strings.NewReader(text)) }, options)
}

func tuple(items ...Value) Value { return &Tuple{items} }

// samples has what pickle.dumps gives for some values, in various protocols.
var samples = map[string]Value{
	"\x80\x02J\xfe\xff\xff\xff.":                                   Int(-2),
	"\x80\x02\x8a\x06\x00\x00\x00\x00\x00\xff.":                    Int(-1 << 40),
	"\x80\x02\x8a\x09\x00\x00\x00\x00\x00\x00\x00\x00\x01.":        Skipped("int"),
	"(I01\nL1099511627776L\nG?\xf8\x00\x00\x00\x00\x00\x00tq\x00.": tuple(Bool(true), Int(1<<40), Skipped("float")),
	"\x80\x03N\x89C\x01xq\x00\x87q\x01.":                           tuple(None{}, Bool(false), Skipped("bytes")),
	"\x80\x04\x95\x0e\x00\x00\x00\x00\x00\x00\x00}\x94\x8c\x01a\x94]\x94h\x01as.": &Dict{
		[]Entry{{String("a"), &List{[]Value{String("a")}}}},
	},
	"\x80\x02cposix\nmkdir\nq\x00X\x01\x00\x00\x00xq\x01\x85q\x02Rq\x03.": &Object{
		Callable: Global("posix.mkdir"), Args: []Value{String("x")},
	},
}

func TestValues(t *testing.T) {
	for text, want := range samples {
		got, err := load(t.Context(), text+"following", Options{})
		if err != nil || !reflect.DeepEqual(got.Value, want) || got.Length != int64(len(text)) {
			t.Errorf("%q gives %#v in %d bytes, %v; want %#v", text, got.Value, got.Length, err, want)
		}
	}
}

func TestOrderedDictOfPython2(t *testing.T) {
	loaded := must.Get(load(t.Context(), "\x80\x02ccollections\nOrderedDict\n]](U\x01aK\x01ea\x85R.", Options{}))
	if got, ok := Entries(loaded.Value); !ok || !reflect.DeepEqual(got, []Entry{{String("a"), Int(1)}}) {
		t.Errorf("got %v", got)
	}
}

func TestRefusals(t *testing.T) {
	var fetches []byte
	for i := range uint32(MaxMemo + 1) {
		fetches = binary.LittleEndian.AppendUint32(append(fetches, 'j'), i)
	}
	for want, text := range map[string]string{
		"cut short":          "X\xff\xff\xff\x00abc",
		"4 GiB":              "\x8e\xff\xff\xff\xff\xff\xff\xff\xff",
		"opcode 0x82":        "\x82\x01.",
		"protocol 6":         "\x80\x06N.",
		"empty stack":        "N(\x85.",
		"lacks a mark":       "Nt.",
		"has not made":       "h\x01.",
		"not a list":         "NNa.",
		"not a dict":         "]NNs.",
		"not a tuple":        "NNR.",
		"not a new object":   "}Nb.",
		"outside itself":     "NQ.",
		"stack is past":      strings.Repeat("(", MaxStack+1) + ".",
		"more values twice":  string(fetches),
		"has no end":         "c" + strings.Repeat("x", 1<<20),
		"is not text, or is": "NN\x93.",
	} {
		if _, err := load(t.Context(), text, Options{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

var errFull = errors.New("full")

func within(most int64) func(int64) error {
	return func(bytes int64) error {
		if bytes > most {
			return errFull
		}
		return nil
	}
}

func TestFoldingFreesOnlyWhatIsNotShared(t *testing.T) {
	large := "X\x00\x04\x00\x00" + strings.Repeat("x", 1024)
	fold := func(*Object) (Value, int64) { return None{}, 0 }
	for _, c := range []struct {
		item string
		fold func(*Object) (Value, int64)
		want error
	}{
		{"N)R" + large + "ba", nil, errFull},
		{"N)R" + large + "ba", fold, nil},
		{"N)Rh\x00" + large + "aba", fold, errFull}, // the state is the list of all
	} {
		_, err := load(t.Context(), "]q\x00"+strings.Repeat(c.item, 1000)+".", Options{Afford: within(100 << 10), Fold: c.fold})
		if !errors.Is(err, c.want) {
			t.Errorf("%.8q: got %v, want %v", c.item, err, c.want)
		}
	}
}

func FuzzLoad(f *testing.F) {
	for text := range samples {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		loaded, err := load(t.Context(), text, Options{Afford: within(1 << 20)})
		if err == nil && (loaded.Value == nil || loaded.Length > int64(len(text)) || text[loaded.Length-1] != '.') {
			t.Errorf("got %#v in %d bytes", loaded.Value, loaded.Length)
		}
	})
}
