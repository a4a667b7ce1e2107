package store

import (
	"cmp"
	"path/filepath"
	"strings"
	"testing"
)

func TestNaturalCompare(t *testing.T) {
	sorted := []string{
		"", "0", "00", "01", "1", "1a", "2", "10", "99999999999999999999", "100000000000000000000",
		"a", "a-1", "a2", "a2b3", "a02b10", "a10", "ab",
	}
	for i, a := range sorted {
		for j, b := range sorted {
			if got := NaturalCompare(a, b); got != cmp.Compare(i, j) {
				t.Errorf("NaturalCompare(%q, %q) = %d", a, b, got)
			}
		}
	}
}

func TestSplitPattern(t *testing.T) {
	for pattern, want := range map[string]string{
		"*.npy": "", "/*": "/", "a/b/**/c/*.npy": "a/b/", "a/b?/c": "a/", "a/{b,c}/d": "a/", "../a/[bc]": "../a/",
		"s3://bucket/*": "s3://bucket/", EscapePattern("a[1]/{*?}") + "/*": "a[1]/{*?}/",
	} {
		if got, _ := SplitPattern(pattern); got != want || !IsPattern(pattern) {
			t.Errorf("SplitPattern(%q) gives the folder %q, want %q", pattern, got, want)
		}
	}
}

// FuzzSplitPattern checks that any text can be split, and that any folder comes back from its escaped form.
func FuzzSplitPattern(f *testing.F) {
	f.Add(`a[1]/{b,c}/\*?`)
	f.Fuzz(func(t *testing.T, text string) {
		if _, rest := SplitPattern(text); !strings.HasSuffix(filepath.ToSlash(text), rest) {
			t.Errorf("%q does not end with %q", text, rest)
		}
		folder, rest := SplitPattern(EscapePattern(text) + "/*")
		if folder != filepath.ToSlash(text)+"/" || rest != "*" {
			t.Errorf("%q came back as %q and %q", text, folder, rest)
		}
	})
}
