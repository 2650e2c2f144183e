/* oneDNN's primitive for one layer, with its weights reordered in advance. It
 * reads no ONNX, so workloads.py writes them out in its layout. */

#include "contender.h"

#include <dnnl.h>
#include <stdio.h>

static dnnl_engine_t engine;
static dnnl_stream_t stream;
static dnnl_primitive_t layer;
static dnnl_exec_arg_t arguments[12];
static int argument_count;

static void check(dnnl_status_t status) {
  if (status != dnnl_success)
    give_up("oneDNN refused a call");
}

static dnnl_memory_desc_t describe(int rank, const dnnl_dims_t extents,
                                   dnnl_format_tag_t layout) {
  dnnl_memory_desc_t description;
  check(dnnl_memory_desc_create_with_tag(&description, rank, extents, dnnl_f32,
                                         layout));
  return description;
}

static dnnl_memory_t wrap(const_dnnl_memory_desc_t description, void *data) {
  dnnl_memory_t memory;
  check(dnnl_memory_create(&memory, description, engine, data));
  return memory;
}

static dnnl_memory_t load(const_dnnl_memory_desc_t description,
                          const char *file) {
  return wrap(description,
              allocate(dnnl_memory_desc_get_size(description), file));
}

static dnnl_memory_t load_weights(const dnnl_dims_t extents, const char *file,
                                  const_dnnl_memory_desc_t wanted) {
  dnnl_memory_desc_t plain = describe(5, extents, dnnl_ldgoi);
  const dnnl_exec_arg_t ends[] = {{DNNL_ARG_FROM, load(plain, file)},
                                  {DNNL_ARG_TO, load(wanted, NULL)}};
  dnnl_primitive_desc_t plan;
  dnnl_primitive_t reorder;
  check(dnnl_reorder_primitive_desc_create(&plan, plain, engine, wanted, engine,
                                           NULL));
  check(dnnl_primitive_create(&reorder, plan));
  check(dnnl_primitive_execute(reorder, stream, 2, ends));
  check(dnnl_stream_wait(stream));
  return ends[1].memory;
}

static void bind(int role, dnnl_memory_t memory) {
  arguments[argument_count++] = (dnnl_exec_arg_t){role, memory};
}

void contender_open(workload *work) {
  FILE *file = fopen("gates", "r");
  long gates = 0;
  if (!file || fscanf(file, "%ld", &gates) != 1)
    give_up("it runs single layers only");
  fclose(file);
  check(dnnl_engine_create(&engine, dnnl_cpu, 0));
  check(dnnl_stream_create(&stream, engine, dnnl_stream_default_flags));

  const tensor *in = work->inputs, *out = work->outputs;
  const int64_t steps = in[0].shape[0], batch = in[0].shape[1];
  const int64_t width = in[0].shape[2], units = in[1].shape[2];
  const dnnl_dims_t w_extents = {1, 1, width, gates, units};
  const dnnl_dims_t r_extents = {1, 1, units, gates, units};
  dnnl_memory_desc_t
      x = describe(3, (dnnl_dims_t){steps, batch, width}, dnnl_tnc),
      y = describe(3, (dnnl_dims_t){steps, batch, units}, dnnl_tnc),
      h = describe(4, (dnnl_dims_t){1, 1, batch, units}, dnnl_ldnc),
      b = describe(4, (dnnl_dims_t){1, 1, gates > 1 ? 4 : 1, units}, dnnl_ldgo),
      w = describe(5, w_extents, dnnl_format_tag_any),
      r = describe(5, r_extents, dnnl_format_tag_any);

  dnnl_primitive_attr_t options;
  check(dnnl_primitive_attr_create(&options));
  check(dnnl_primitive_attr_set_scratchpad_mode(options,
                                                dnnl_scratchpad_mode_user));
  const dnnl_prop_kind_t kind = dnnl_forward_inference;
  const dnnl_rnn_direction_t way = dnnl_unidirectional_left2right;
  dnnl_primitive_desc_t plan;
  if (gates == 4)
    check(dnnl_lstm_forward_primitive_desc_create(&plan, engine, kind, way, x,
                                                  h, h, w, r, NULL, NULL, b, y,
                                                  h, h, 0, options));
  else if (gates == 3)
    check(dnnl_lbr_gru_forward_primitive_desc_create(
        &plan, engine, kind, way, x, h, w, r, b, y, h, 0, options));
  else
    check(dnnl_vanilla_rnn_forward_primitive_desc_create(
        &plan, engine, kind, dnnl_eltwise_tanh, way, x, h, w, r, b, y, h, 0, 0,
        0, options));
  check(dnnl_primitive_create(&layer, plan));

  bind(DNNL_ARG_SRC_LAYER, wrap(x, in[0].data));
  bind(DNNL_ARG_DST_LAYER, wrap(y, out[0].data));
  bind(DNNL_ARG_SRC_ITER, wrap(h, in[1].data));
  bind(DNNL_ARG_DST_ITER, wrap(h, out[1].data));
  if (gates == 4) {
    bind(DNNL_ARG_SRC_ITER_C, wrap(h, in[2].data));
    bind(DNNL_ARG_DST_ITER_C, wrap(h, out[2].data));
  }
  bind(DNNL_ARG_BIAS, load(b, "B"));
  bind(DNNL_ARG_WEIGHTS_LAYER,
       load_weights(
           w_extents, "W",
           dnnl_primitive_desc_query_md(plan, dnnl_query_weights_md, 0)));
  bind(DNNL_ARG_WEIGHTS_ITER,
       load_weights(
           r_extents, "R",
           dnnl_primitive_desc_query_md(plan, dnnl_query_weights_md, 1)));
  bind(DNNL_ARG_SCRATCHPAD,
       load(dnnl_primitive_desc_query_md(plan, dnnl_query_scratchpad_md, 0),
            NULL));
}

void contender_call(void) {
  check(dnnl_primitive_execute(layer, stream, argument_count, arguments));
  check(dnnl_stream_wait(stream));
}

void contender_fetch(workload *work) {}
