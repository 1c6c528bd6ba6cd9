// spawner COMMAND...: runs the command as Go does, by a raw system call, and ends as that did. With
// "net" among its imports it is linked to libc, and so can have the hooks.
package main

import (
	_ "net"
	"os"
	"os/exec"
	"syscall"
)

func main() {
	if os.Getenv("IN_PLACE") != "" {
		panic(syscall.Exec(os.Args[1], os.Args[1:], os.Environ()))
	}
	command := exec.Command(os.Args[1], os.Args[2:]...)
	command.Stdout, command.Stderr = os.Stdout, os.Stderr
	command.Run()
	os.Exit(command.ProcessState.ExitCode())
}
