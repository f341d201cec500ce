package engine

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"runtime"

	"github.com/samyfodil/wazy"
	"github.com/samyfodil/wazy/api"
	"github.com/samyfodil/wazy/binary"
)

const (
	// features are those that today's toolchains use. Each other one would be more of the runtime to trust.
	features = api.CoreFeaturesV2 | api.CoreFeatureExtendedConst | api.CoreFeatureTailCall | api.CoreFeatureExceptionHandling
	// maxTableSize bounds the tables of function references, which lie outside a guest's memory.
	maxTableSize = 1 << 20
)

func (e *engine) compileWith(cache string) error {
	ctx := api.WithCompilationWorkers(context.Background(), runtime.GOMAXPROCS(0))
	config := wazy.NewRuntimeConfig().WithCoreFeatures(features).WithTableLimitElements(maxTableSize).WithDebugInfoEnabled(false)
	if cache != "" {
		files, err := wazy.NewCompilationCacheWithDir(cache)
		if err != nil {
			return err
		}
		config = config.WithCompilationCache(files)
	}
	e.runtime = &compiler{decoder: wazy.NewRuntimeWithConfig(ctx, config).(decoder)}
	return e.guest.compile(ctx, e.runtime)
}

// decoder is what the runtime's component model needs of a runtime.
type decoder interface {
	wazy.Runtime
	DecodeModuleNoCompile(binary []byte) (*binary.Module, error)
}

// compiler lets a component be instantiated in a sealed process. The runtime compiles a
// component's modules, and glue of its own, between runs of the guest's start functions.
// By then the cache must be out of reach.
type compiler struct {
	decoder
	known []compiled
}

type compiled struct {
	binary []byte
	code   wazy.CompiledModule
}

func (c *compiler) CompileModule(ctx context.Context, binary []byte) (wazy.CompiledModule, error) {
	for _, module := range c.known {
		if bytes.Equal(module.binary, binary) {
			return module.code, nil
		}
	}
	code, err := c.decoder.CompileModule(ctx, binary)
	if _, notStored := errors.AsType[*fs.PathError](err); notStored {
		// The runtime has kept the code in memory before it tried the cache.
		code, err = c.decoder.CompileModule(ctx, binary)
	}
	if err == nil {
		c.known = append(c.known, compiled{binary, code})
	}
	return code, err
}

func (c *compiler) InstantiateWithConfig(ctx context.Context, binary []byte, config wazy.ModuleConfig) (api.Module, error) {
	code, err := c.CompileModule(ctx, binary)
	if err != nil {
		return nil, err
	}
	return c.InstantiateModule(ctx, code, config)
}
