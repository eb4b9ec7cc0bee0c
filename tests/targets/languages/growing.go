// Goroutines that outgrow their first stack, which the runtime then copies on a stack of its own.
package main

import "fmt"

//go:noinline
func descend(depth int) int {
	var frame [100]int
	if depth > 0 {
		frame[depth%100] = descend(depth - 1)
	}
	return frame[1]
}

func main() {
	fmt.Println("ready")
	done := make(chan int)
	for round := 0; round < 10000000; round++ {
		go func() { done <- descend(300) }()
		<-done
	}
}
