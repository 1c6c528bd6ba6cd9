// deadlock DURATION: two goroutines take two mutexes in opposite orders, and the program ends after
// that time. With "net" among its imports it is linked to libc, and so can have the hooks.
package main

import (
	"fmt"
	_ "net"
	"os"
	"sync"
	"time"
)

func main() {
	var locks [2]sync.Mutex
	var bothHold sync.WaitGroup

	bothHold.Add(2)
	for own := range locks {
		go func(own int) {
			locks[own].Lock()
			bothHold.Done()
			bothHold.Wait()
			locks[1-own].Lock()
		}(own)
	}
	fmt.Println("ready")
	length, _ := time.ParseDuration(os.Args[1])
	time.Sleep(length)
}
