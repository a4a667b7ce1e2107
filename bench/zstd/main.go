// Command zstd prints the seconds that tproc's zstd library alone would take for a job of bench/zarr_race.py, if all the
// cores shared the work perfectly. It times a sample of the store's chunks, in memory.
//
//	zstd read|write|rechunk STORE
package main

import (
	"fmt"
	"log"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"time"

	"github.com/klauspost/compress/zstd"
)

const (
	samples = 32 // for each core
	rounds  = 3
)

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: zstd read|write|rechunk STORE")
	}
	job := os.Args[1]
	paths, err := filepath.Glob(filepath.Join(os.Args[2], "c", "*", "0", "0"))
	if err != nil || len(paths) == 0 {
		log.Fatalf("%s has no chunks", os.Args[2])
	}
	var chunks [][]byte
	for _, path := range paths[:min(len(paths), samples)] {
		chunk, err := os.ReadFile(path)
		check(err)
		chunks = append(chunks, chunk)
	}
	best := timeAllCores(job, chunks)
	for range rounds - 1 {
		best = min(best, timeAllCores(job, chunks))
	}
	fmt.Println(best.Seconds() * float64(len(paths)) / float64(len(chunks)*runtime.NumCPU()))
}

// timeAllCores gives the mean time of the cores, each of which does the job on all the chunks.
func timeAllCores(job string, chunks [][]byte) (mean time.Duration) {
	times := make([]time.Duration, runtime.NumCPU())
	var cores sync.WaitGroup
	for i := range times {
		cores.Go(func() { times[i] = timeOneCore(job, chunks) })
	}
	cores.Wait()
	for _, each := range times {
		mean += each / time.Duration(len(times))
	}
	return mean
}

func timeOneCore(job string, chunks [][]byte) (total time.Duration) {
	decoder, err := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1))
	check(err)
	encoder, err := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithEncoderCRC(false))
	check(err)
	var decoded, encoded []byte
	for _, chunk := range chunks {
		start := time.Now()
		decoded, err = decoder.DecodeAll(chunk, decoded[:0])
		check(err)
		if job == "write" {
			start = time.Now()
		}
		if job != "read" {
			encoded = encoder.EncodeAll(decoded, encoded[:0])
		}
		total += time.Since(start)
	}
	return total
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
