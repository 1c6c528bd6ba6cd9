// Keeps 10 MB more each second, among three times as much garbage.
package main

import (
	"fmt"
	"time"
)

var kept [][]byte
var scratch []byte

//go:noinline
func fill(size int) []byte {
	block := make([]byte, size)
	for i := range block {
		block[i] = 1
	}
	return block
}

func main() {
	fmt.Println("ready")
	for range time.Tick(10 * time.Millisecond) {
		for i := 0; i < 10; i++ {
			kept = append(kept, fill(10000))
			scratch = fill(30000)
		}
	}
}
