// Writes its own CPU profile, as cpu.pprof, with three times as long under one label as under another.
package main

import (
	"context"
	"os"
	"runtime/pprof"
	"time"
)

//go:noinline
func spin(length time.Duration) {
	for end := time.Now().Add(length); time.Now().Before(end); {
	}
}

func main() {
	out, _ := os.Create("cpu.pprof")
	pprof.StartCPUProfile(out)
	for route, length := range map[string]time.Duration{"/search": 300, "/cart=1": 100} {
		pprof.Do(context.Background(), pprof.Labels("route", route), func(context.Context) {
			spin(length * time.Millisecond)
		})
	}
	pprof.StopCPUProfile()
}
