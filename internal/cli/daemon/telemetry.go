package daemon

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetrichttp"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/resource"
	"go.opentelemetry.io/otel/sdk/trace"

	"github.com/umwelt-policy/umwelt/broker"
)

// exportTelemetry sends spans and metrics where the standard variables say, and
// nowhere unless they ask.
func exportTelemetry(ctx context.Context, opts *broker.Options, log *slog.Logger) (flush func(), err error) {
	traces, metrics := exported("TRACES", log), exported("METRICS", log)
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) { log.Warn("cannot export telemetry", "error", err) }))
	self, err := resource.New(ctx, resource.WithAttributes(attribute.String("service.name", "umwelt-broker")), resource.WithFromEnv(), resource.WithTelemetrySDK())
	if err != nil {
		otel.Handle(err)
	}
	var stops []func(context.Context) error
	if traces {
		exporter, err := otlptracehttp.New(ctx)
		if err != nil {
			return nil, err
		}
		provider := trace.NewTracerProvider(trace.WithBatcher(exporter), trace.WithResource(self))
		opts.TracerProvider, stops = provider, append(stops, provider.Shutdown)
	}
	if metrics {
		exporter, err := otlpmetrichttp.New(ctx)
		if err != nil {
			return nil, err
		}
		provider := metric.NewMeterProvider(metric.WithReader(metric.NewPeriodicReader(exporter)), metric.WithResource(self))
		opts.MeterProvider, stops = provider, append(stops, provider.Shutdown)
	}
	return func() {
		ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
		defer cancel()
		for _, stop := range stops {
			if err := stop(ctx); err != nil {
				otel.Handle(err)
			}
		}
	}, nil
}

// exported reads the variables that Go's SDK leaves to the program. A platform often sets
// them for every process, so one that cannot be followed must not keep the service from starting.
func exported(signal string, log *slog.Logger) bool {
	setting := func(name string) string {
		return cmp.Or(os.Getenv("OTEL_EXPORTER_OTLP_"+signal+"_"+name), os.Getenv("OTEL_EXPORTER_OTLP_"+name))
	}
	exporter := strings.ToLower(os.Getenv("OTEL_" + signal + "_EXPORTER"))
	byOTLP := exporter == "" || slices.Contains(strings.Fields(strings.ReplaceAll(exporter, ",", " ")), "otlp")
	switch {
	case strings.EqualFold(os.Getenv("OTEL_SDK_DISABLED"), "true"), exporter == "none", exporter == "" && setting("ENDPOINT") == "":
		return false
	case !byOTLP || !strings.EqualFold(cmp.Or(setting("PROTOCOL"), "http/protobuf"), "http/protobuf"):
		log.Warn(fmt.Sprintf("no %s are exported, since they go only by OTLP over HTTP: set OTEL_%s_EXPORTER to otlp or none, "+
			"OTEL_EXPORTER_OTLP_PROTOCOL to http/protobuf, and the endpoint to the collector's HTTP port, usually 4318", strings.ToLower(signal), signal))
		return false
	}
	return true
}
