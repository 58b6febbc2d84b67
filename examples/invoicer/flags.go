package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"slices"
)

// flags are those of one command.
type flags struct {
	*flag.FlagSet
	synopsis string
}

func newFlags(command, synopsis string) flags {
	set := flag.NewFlagSet(command, flag.ContinueOnError)
	set.SetOutput(io.Discard)
	return flags{set, "invoicer " + command + " " + synopsis}
}

// parse returns the operands. Unlike package flag, it takes flags among and
// after them too: a trailing --revise must not be read as a file's name.
func (f flags) parse(args []string, required ...string) (operands []string, err error) {
	var literal []string
	if i := slices.Index(args, "--"); i >= 0 {
		args, literal = args[:i], args[i+1:]
	}
	for err = f.Parse(args); err == nil && f.NArg() > 0; err = f.Parse(f.Args()[1:]) {
		operands = append(operands, f.Arg(0))
	}
	if errors.Is(err, flag.ErrHelp) {
		fmt.Println("Usage:", f.synopsis)
		f.SetOutput(os.Stdout)
		f.PrintDefaults()
		return nil, err
	}
	if err != nil {
		return nil, f.misuse("%v", err)
	}
	return append(operands, literal...), f.require(required...)
}

// parseAlone is parse for a command that takes no operands.
func (f flags) parseAlone(args []string, required ...string) error {
	operands, err := f.parse(args, required...)
	if err == nil && len(operands) > 0 {
		return f.misuse("%s takes nothing but flags", f.Name())
	}
	return err
}

func (f flags) require(names ...string) error {
	for _, name := range names {
		if f.Lookup(name).Value.String() == "" {
			return f.misuse("--%s is required", name)
		}
	}
	return nil
}

func (f flags) misuse(format string, args ...any) error {
	return fmt.Errorf("%s\nUsage: %s", fmt.Sprintf(format, args...), f.synopsis)
}
