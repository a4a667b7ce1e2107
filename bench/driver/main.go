// Command driver runs a pipeline file through the Go API, as a program that embeds tproc would,
// and prints the seconds that Run took. The sweep uses it.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"time"

	"github.com/tproc/tproc/pipeline"
	"github.com/tproc/tproc/pipeline/spec"
)

func main() {
	var options pipeline.Options
	flag.BoolVar(&options.NoSync, "no-sync", false, "do not wait for the disk")
	flag.IntVar(&options.Threads, "threads", 0, "0 means one for each CPU")
	flag.Parse()
	log.SetFlags(0)

	p, err := spec.Load(flag.Arg(0), nil)
	if err != nil {
		log.Fatal(err)
	}
	start := time.Now()
	if _, err := p.Run(context.Background(), options); err != nil {
		log.Fatal(err)
	}
	fmt.Println(time.Since(start).Seconds())
}
