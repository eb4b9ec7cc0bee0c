// Writes its own CPU and heap profiles, as cpu.pprof and heap.pprof.
package main

import (
	"os"
	"runtime"
	"runtime/pprof"
	"time"
)

var kept [][]byte

//go:noinline
func spin(length time.Duration) {
	for end := time.Now().Add(length); time.Now().Before(end); {
	}
}

//go:noinline
func descend(levels int) {
	if levels > 0 {
		descend(levels - 1)
	}
	spin(100 * time.Millisecond)
	kept = append(kept, make([]byte, 1<<20))
}

func main() {
	runtime.MemProfileRate = 1
	cpu, _ := os.Create("cpu.pprof")
	pprof.StartCPUProfile(cpu)
	descend(5)
	pprof.StopCPUProfile()
	runtime.GC()
	heap, _ := os.Create("heap.pprof")
	pprof.WriteHeapProfile(heap)
}
