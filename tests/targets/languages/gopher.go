// A goroutine that works in a method two calls down. The innermost function has no frame.
package main

import (
	"fmt"
	"time"
)

type mill struct{ value uint64 }

//go:noinline
func (m *mill) grind(rounds uint64) {
	value := m.value
	for i := uint64(0); i < rounds; i++ {
		value = value*value + i
	}
	m.value = value
}

//go:noinline
func feed(m *mill) {
	m.grind(1000000)
}

//go:noinline
func labour() {
	m := &mill{3}
	fmt.Println("ready")
	for {
		feed(m)
	}
}

func main() {
	go labour()
	time.Sleep(2 * time.Minute)
}
