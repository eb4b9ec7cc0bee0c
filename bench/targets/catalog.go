// Go's own library at work, with its garbage collector. `catalog PERCENT` does that share of the usual
// work in `checksum`.
package main

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"sort"
	"strconv"
)

type item struct {
	Name  string
	Price float64
	Tags  map[string]int
}

//go:noinline
func checksum(text []byte, rounds int) uint32 {
	sum := uint32(1)
	for round := 0; round < rounds; round++ {
		for _, letter := range text {
			sum = (sum ^ uint32(letter)) * 16777619
		}
	}
	return sum
}

func main() {
	percent, _ := strconv.Atoi(os.Args[1])
	pattern := regexp.MustCompile(`item [0-9a-f]*7 of`)
	for batch := 0; batch < 22; batch++ {
		items := make([]item, 10000)
		for index := range items {
			name := fmt.Sprintf("item %x of batch %d", index*2654435761, batch)
			items[index] = item{name, float64(index*7919%10007) / 100, map[string]int{"shelf": index % 97}}
		}
		text, _ := json.Marshal(items)
		var read []item
		json.Unmarshal(text, &read)
		sort.Slice(read, func(left, right int) bool { return read[left].Name < read[right].Name })
		var packed bytes.Buffer
		writer := gzip.NewWriter(&packed)
		writer.Write(text)
		writer.Close()
		fmt.Println(len(pattern.FindAll(text, -1)), checksum(text[:270000], percent/5))
	}
}
