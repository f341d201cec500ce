// Command weather is a tool that needs an API key and never sees it. The broker
// adds the key to each request that it allows, and scrubs it from the answer.
package main

import (
	"context"
	"crypto/rand"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"

	"github.com/umwelt-policy/umwelt/broker"
	"github.com/umwelt-policy/umwelt/internal/testkit/demo"
)

//go:embed project
var files embed.FS

func main() {
	key := rand.Text()
	if err := os.Setenv("WEATHER_KEY", key); err != nil {
		log.Fatal(err)
	}
	api := httptest.NewServer(standIn(key))
	err := demo.With(files, "project", func(b *broker.Broker, _ string) error { return ask(b, forecast(api.URL)) })
	api.Close()
	if err != nil {
		log.Fatal(err)
	}
}

func ask(b *broker.Broker, tool broker.Tool) error {
	ctx := context.Background()
	_, handle, err := b.OpenTask(ctx, broker.TaskSpec{Request: "How is the weather?"})
	if err != nil {
		return err
	}
	for _, city := range []string{"Tartu", "Atlantis", "Elsewhere"} {
		result, err := b.Call(ctx, handle, broker.Call{Tool: "weather", Args: fmt.Appendf(nil, `{"city":%q}`, city)}, tool)
		if refusal, ok := errors.AsType[*broker.Refusal](err); ok {
			result = []byte(refusal.Error())
		} else if err != nil {
			return err
		}
		fmt.Printf("> weather %s\n%s\n", city, result)
	}
	return nil
}

// forecast is the tool. It knows nothing of a key, and only uses the run's client.
func forecast(api string) broker.Tool {
	return func(_ context.Context, run *broker.Run) ([]byte, error) {
		var args struct{ City string }
		if err := json.Unmarshal(run.Call.Args, &args); err != nil {
			return nil, err
		}
		response, err := run.Client().Get(api + "/forecast?city=" + url.QueryEscape(args.City))
		if err != nil {
			return nil, err
		}
		defer response.Body.Close()
		return io.ReadAll(response.Body)
	}
}

// standIn is a careless weather service: its errors quote the key, and it
// redirects to a path that the policy does not allow.
func standIn(key string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		switch query := r.URL.Query(); {
		case query.Get("appid") != key:
			http.Error(w, "the key is missing", http.StatusUnauthorized)
		case query.Get("city") == "Tartu":
			fmt.Fprint(w, "-3 °C, light snow")
		case query.Get("city") == "Elsewhere":
			http.Redirect(w, r, "/account", http.StatusFound)
		default:
			w.WriteHeader(http.StatusNotFound)
			fmt.Fprint(w, "no such city for the key ", key)
		}
	}
}
