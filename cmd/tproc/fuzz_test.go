package main

import (
	"fmt"
	"testing"
)

func FuzzParseShard(f *testing.F) {
	for _, seed := range []string{"0/1", "3/4", "007/100", "4/4", "-1/2", "1/"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		shard, err := parseShard(text)
		if err != nil {
			return
		}
		if shard.Index < 0 || shard.Index >= shard.Count {
			t.Fatalf("%q gave %+v, whose index is not in [0, count)", text, shard)
		}
		again, err := parseShard(fmt.Sprintf("%d/%d", shard.Index, shard.Count))
		if err != nil || again != shard {
			t.Fatalf("%+v reads back as %+v, %v", shard, again, err)
		}
	})
}
