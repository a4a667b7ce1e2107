package lz4

import (
	"fmt"
	"math"
	"math/rand/v2"

	"github.com/tproc/tproc/internal/seeded"
)

const (
	planeBytes = 128 << 10
	rowBytes   = 1000
)

// kind is a kind of input.
type kind struct {
	name     string
	generate func(length int) []byte
}

var kinds = []kind{
	{"noise", seeded.Bytes},
	{"zeros", eachByte(func(*rand.Rand, int) byte { return 0 })},
	{"ramp", eachByte(func(_ *rand.Rand, i int) byte { return byte(i) })},
	{"shortest runs", eachByte(func(_ *rand.Rand, i int) byte { return byte(i / (minRun + 1)) })},
	{"equal rows", eachByte(func(_ *rand.Rand, i int) byte { return byte(i % rowBytes / 50) })},
	{"four values", eachByte(func(r *rand.Rand, _ int) byte { return byte(r.IntN(4)) })},
	{"stretched noise", stretchedNoise},
	{"exponents", eachByte(func(r *rand.Rand, _ int) byte { return byte(math.Float32bits(float32(r.NormFloat64()/50)) >> 24) })},
	{"sparse", eachByte(func(r *rand.Rand, _ int) byte { return byte(oneIf(r.IntN(50) == 0)) })},
	{"clean image", eachByte(highByte(3))},
	{"noisy image", eachByte(highByte(30))},
	{"text", text},
	{"mixture", mixture},
}

func newRandom() *rand.Rand { return rand.New(rand.NewPCG(1, 2)) }

func eachByte(value func(r *rand.Rand, i int) byte) func(int) []byte {
	return func(length int) []byte {
		random := newRandom()
		data := make([]byte, length)
		for i := range data {
			data[i] = value(random, i)
		}
		return data
	}
}

// highByte gives that of a smooth image's pixels. It flickers where the signal is near a multiple of 256.
func highByte(noise float64) func(*rand.Rand, int) byte {
	return func(r *rand.Rand, i int) byte {
		signal := 1000 + 600*math.Sin(float64(i%rowBytes)/150)*math.Cos(float64(i/rowBytes)/200)
		return byte(int(signal+noise*r.NormFloat64()) >> 8)
	}
}

// stretchedNoise changes as seldom as a flicker between two values, but takes many.
func stretchedNoise(length int) []byte {
	data := seeded.Bytes(length)
	for i := range data {
		data[i] = data[i&^3] % 16
	}
	return data
}

func text(length int) []byte {
	random := newRandom()
	var data []byte
	for len(data) < length {
		data = fmt.Appendf(data, "{\"sensor\": %d, \"value\": %.3f}\n", random.IntN(100), random.NormFloat64())
	}
	return data[:length]
}

// mixture gives short and long stretches of noise, of runs, and of copies from earlier.
func mixture(length int) []byte {
	random := newRandom()
	data := seeded.Bytes(length)
	for start := 0; start < length; {
		stretch := data[start:min(length, start+1+random.IntN(1<<random.IntN(15)))]
		switch random.IntN(3) {
		case 0:
			clear(stretch)
		case 1:
			copy(stretch, data[random.IntN(start+1):])
		}
		start += len(stretch)
	}
	return data
}
