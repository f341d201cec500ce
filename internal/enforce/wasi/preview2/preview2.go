// Package preview2 is WASI 0.2 for a component. It runs in the runtime's process, has
// no authority, and turns each call into a request to umwelt. Call [Imports], then [Link].
//
// The runtime comes with a WASI of its own, which is not used: it reads all the input
// before a guest starts, and lacks links, truncation and much of wasi:http.
package preview2

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"strings"
	"time"

	"github.com/samyfodil/wazy/component"
	"github.com/samyfodil/wazy/component/wit"

	"github.com/umwelt-policy/umwelt/internal/enforce/wasi/wire"
)

type (
	value = component.Value
	// tuple is also a record, and a list of anything but numbers.
	tuple = []component.Value

	// A function gets a resource's own object in place of each handle among its
	// parameters, and may return one anywhere. To trap, it panics.
	function func(args tuple) value
	// functions holds those of one interface, by the names that a component imports.
	functions map[string]function
)

func succeeded(payload value) value { return component.ResultValue{Payload: payload} }
func failed(payload value) value    { return component.ResultValue{IsErr: true, Payload: payload} }

// variant returns a case, by its place in the WIT.
func variant(place uint32, payload value) value {
	return component.VariantValue{Disc: place, Payload: payload}
}

// method adapts a function whose first parameter is a resource.
func method[R resource](f func(self R, args tuple) value) function {
	return func(args tuple) value { return f(args[0].(R), args[1:]) }
}

func always(result value) function { return func(tuple) value { return result } }

// A resource is what a handle stands for.
type resource interface {
	// kind is its name in the WIT.
	kind() string
}

// A holder is a resource that has something to give back when the guest drops it.
type holder interface{ drop() }

// host is WASI for one guest.
type host struct {
	client  *wire.Client
	files   *wire.Files
	start   *wire.Start
	started time.Time
	stdin   *standardInput

	// The runtime knows a resource by the tag of its kind, and by its number in live.
	handles *component.HandleTable
	tags    map[string]uint32
	live    map[uint32]resource
	last    uint32
}

// interfaces returns all that umwelt provides, by names without versions.
func (h *host) interfaces() map[string]functions {
	all := h.basics()
	for _, more := range []map[string]functions{h.streams(), h.filesystem(), h.http(), sockets()} {
		maps.Copy(all, more)
	}
	return all
}

// unobtainable are the resources that no function gives out, so their methods cannot be called.
var unobtainable = map[string]bool{
	"tcp-socket": true, "udp-socket": true, "incoming-datagram-stream": true, "outgoing-datagram-stream": true,
	"resolve-address-stream": true, "incoming-request": true, "response-outparam": true, "outgoing-response": true,
}

// provided returns the functions of an interface, or nil if umwelt lacks it. Any 0.2.x is the same to a guest.
func provided(all map[string]functions, name string) functions {
	name, version, _ := strings.Cut(name, "@")
	if patch, ok := strings.CutPrefix(version, "0.2."); !ok || strings.Trim(patch, "0123456789") != "" {
		return nil
	}
	return all[name]
}

// Imports returns what a component's world imports, with what umwelt lacks of it.
func Imports(world *wit.World) (imports []wire.Import) {
	all := (&host{}).interfaces()
	for _, item := range world.Imports {
		imported, ours := wire.Import{Name: item.Name}, provided(all, item.Name)
		switch {
		case item.Interface != nil && len(item.Interface.Funcs) == 0:
			imported.TypesOnly = true
		case item.Interface == nil || ours == nil:
			imported.Missing = item.Name
		default:
			for _, f := range item.Interface.Funcs {
				if ours[f.Name] == nil && !unobtainable[f.Resource] {
					imported.Missing = cmp.Or(imported.Missing, item.Name+"#"+f.Name)
				}
			}
		}
		imports = append(imports, imported)
	}
	return imports
}

// Link returns what a component needs to be instantiated. Its imports must all be provided.
//
// The types are the component's own. If they are not WASI's, a value does not fit, which is a trap.
func Link(world *wit.World, client *wire.Client, start *wire.Start) ([]component.Option, error) {
	h := &host{
		client: client, files: &wire.Files{Client: client}, start: start, started: time.Now(),
		stdin: &standardInput{client: client}, tags: map[string]uint32{}, live: map[uint32]resource{},
	}
	options := []component.Option{component.WithResourcesHook(func(table *component.HandleTable) { h.handles = table })}
	tags := wit.Tags{}
	for _, item := range world.Imports {
		for _, r := range item.Interface.Resources {
			if h.tags[r.Name] == 0 {
				// The runtime tags a guest's own resources with the indexes of their types.
				h.tags[r.Name] = 1<<30 + uint32(len(h.tags))
			}
			tag := h.tags[r.Name]
			tags[wit.ResourceKey{Interface: r.Interface, Name: r.Name}] = tag
			options = append(options, component.WithResourceTag(r.Interface, r.Name, tag), component.WithHostResourceDtor(tag, h.drop))
		}
	}
	all := h.interfaces()
	for _, item := range world.Imports {
		for _, f := range item.Interface.Funcs {
			signature, err := f.Signature(tags)
			if err != nil {
				return nil, err
			}
			call := h.adapt(provided(all, item.Name)[f.Name], signature)
			options = append(options, component.WithImportCustom(item.Name, f.Name, call, signature.Desc, signature.Types.Resolver()))
		}
	}
	return options, nil
}

// adapt turns handles into resources on the way in, and back on the way out.
func (h *host) adapt(f function, signature *wit.Signature) component.HostFunc {
	params := make([]component.TypeDesc, len(signature.Desc.Params))
	for i, p := range signature.Desc.Params {
		if p.Type.TypeIndex != nil {
			params[i] = signature.Types.Resolver()(*p.Type.TypeIndex)
		}
	}
	return func(_ context.Context, args tuple) (tuple, error) {
		if f == nil {
			return nil, errors.New("umwelt serves no HTTP requests to a component")
		}
		for i, param := range params {
			switch param.(type) {
			case component.BorrowDesc:
				args[i] = h.live[args[i].(uint32)]
			case component.OwnDesc:
				args[i] = h.remove(args[i].(uint32))
			}
		}
		result := f(args)
		if signature.Desc.Results.Unnamed == nil {
			return nil, nil
		}
		// The runtime makes the handle of a result that is just a resource.
		if r, ok := result.(resource); ok {
			return tuple{h.add(r)}, nil
		}
		return tuple{h.withHandles(result)}, nil
	}
}

func (h *host) add(r resource) uint32 {
	// After 2^32 resources the numbers come round again.
	for h.last++; h.live[h.last] != nil; {
		h.last++
	}
	h.live[h.last] = r
	return h.last
}

func (h *host) remove(number uint32) resource {
	defer delete(h.live, number)
	return h.live[number]
}

func (h *host) drop(_ context.Context, number uint32) error {
	if r, ok := h.remove(number).(holder); ok {
		r.drop()
	}
	return nil
}

func (h *host) withHandles(v value) value {
	switch v := v.(type) {
	case resource:
		return h.handles.NewOwn(h.tags[v.kind()], h.add(v))
	case component.ResultValue:
		return component.ResultValue{IsErr: v.IsErr, Payload: h.withHandles(v.Payload)}
	case component.VariantValue:
		return variant(v.Disc, h.withHandles(v.Payload))
	case tuple:
		for i := range v {
			v[i] = h.withHandles(v[i])
		}
	}
	return v
}

// borrowed and taken resolve a handle inside a list or an option, which the runtime leaves as it is.
func borrowed[R resource](h *host, handle value) (r R) {
	return h.live[must(h.handles.Rep(h.tags[r.kind()], handle.(uint32)))].(R)
}

func taken[R resource](h *host, handle value) (r R) {
	return h.remove(must(h.handles.TakeOwn(h.tags[r.kind()], handle.(uint32)))).(R)
}

func must(number uint32, err error) uint32 {
	if err != nil {
		panic(err)
	}
	return number
}
