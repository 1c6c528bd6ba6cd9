// Writes and syncs one file, without the C library.
package main

import "os"

func main() {
	file, err := os.Create("ledger")
	if err != nil {
		panic(err)
	}
	for i := 0; i < 3000; i++ {
		if _, err = file.Write(make([]byte, 100)); err != nil {
			panic(err)
		}
		if err = file.Sync(); err != nil {
			panic(err)
		}
	}
	// A descriptor that is closed at once can't be named any more.
	os.Stdin.Read(make([]byte, 1))
}
