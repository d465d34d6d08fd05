// The loops of ggml-opt.h over a data set, and what they print.

#include <cstdio>

#include "abi/boundary.h"
#include "abi/tensor.h"
#include "abi/training/dataset.h"
#include "abi/training/trainer.h"

using namespace tenon;
using namespace tenon::abi;

namespace {

std::string as_clock(int64_t microseconds) {
    const int64_t seconds = microseconds / 1'000'000;
    return tenon::format("{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60);
}

void show(const std::string& text) {
    std::fputs(text.c_str(), stderr);
    std::fflush(stderr);
}

struct Part {
    ggml_opt_result_t result;
    ggml_opt_epoch_callback report;
};

void run_epoch(ggml_opt_context& trainer, ggml_opt_dataset& set, int64_t training_points, Part training,
               Part held_out) {
    require(trainer.has_static_graphs(), "ggml_opt_epoch needs static graphs");
    const int64_t size = ggml_nelements(trainer.inputs()) / set.data->ne[0];
    if (training_points < 0) training_points = set.points();
    require(size > 0 && set.points() % size == 0 && training_points % size == 0 && training_points <= set.points(),
            "{} points, {} of them for training, do not divide into batches of {}", set.points(), training_points,
            label(*trainer.inputs()));
    const auto run = [&](bool trains, int64_t first, int64_t batches, Part part) {
        const int64_t start = ggml_time_us();
        for (int64_t i = 0; i < batches; ++i) {
            // With static graphs the inputs are not planned, so a batch that does not fit fails before anything begins.
            set.load_batch(*trainer.inputs(), trainer.objective().labels, first + i);
            trainer.allocate(trains);
            trainer.evaluate(part.result);
            if (part.report != nullptr) part.report(trains, &trainer, &set, part.result, i + 1, batches, start);
        }
    };
    run(true, 0, training_points / size, training);
    run(false, training_points / size, (set.points() - training_points) / size, held_out);
}

}  // namespace

void ggml_opt_epoch(ggml_opt_context_t opt_ctx, ggml_opt_dataset_t dataset, ggml_opt_result_t result_train,
                    ggml_opt_result_t result_eval, int64_t idata_split, ggml_opt_epoch_callback callback_train,
                    ggml_opt_epoch_callback callback_eval) {
    guard([&] {
        run_epoch(deref(opt_ctx, "the optimiser"), deref(dataset, "the data set"), idata_split,
                  {result_train, callback_train}, {result_eval, callback_eval});
    });
}

// Scripts read this line, so its fields are ggml's.
void ggml_opt_epoch_callback_progress_bar(bool train, ggml_opt_context_t opt_ctx, ggml_opt_dataset_t /*dataset*/,
                                          ggml_opt_result_t result, int64_t ibatch, int64_t ibatch_max,
                                          int64_t t_start_us) {
    guard([&] {
        require(ibatch > 0 && ibatch <= ibatch_max, "there is no batch {} of {}", ibatch, ibatch_max);
        constexpr int64_t width = 8;
        std::string bar;
        for (int64_t cell = 1; cell <= width; ++cell) bar += cell * ibatch_max <= width * ibatch ? "█" : " ";
        const int64_t size = deref(deref(opt_ctx, "the optimiser").inputs(), "the inputs").ne[1];
        const auto loss = deref(result, "the result").loss();
        const auto accuracy = result->accuracy();
        const int64_t spent = ggml_time_us() - t_start_us;
        show(tenon::format("{:<7}[{}] data={:07}/{:07} loss={:.5f}±{:.5f} acc={:.2f}±{:.2f}% t={} ETA={} \r{}",
                           train ? "train:" : "val:", bar, ibatch * size, ibatch_max * size, loss.value,
                           loss.uncertainty, 100 * accuracy.value, 100 * accuracy.uncertainty, as_clock(spent),
                           as_clock(spent / ibatch * (ibatch_max - ibatch)), ibatch == ibatch_max ? "\n" : ""));
    });
}

void ggml_opt_fit(ggml_backend_sched_t backend_sched, ggml_context* ctx_compute, ggml_tensor* inputs,
                  ggml_tensor* outputs, ggml_opt_dataset_t dataset, ggml_opt_loss_type loss_type,
                  ggml_opt_optimizer_type optimizer, ggml_opt_get_optimizer_params get_opt_pars, int64_t nepoch,
                  int64_t nbatch_logical, float val_split, bool silent) {
    guard([&] {
        const int64_t start = ggml_time_us();
        ggml_opt_dataset& set = deref(dataset, "the data set");
        const int64_t size = ggml_nelements(&deref(inputs, "the inputs")) / set.data->ne[0];
        require(size > 0 && nbatch_logical > 0 && nbatch_logical % size == 0 && set.points() % nbatch_logical == 0,
                "{} points do not divide into steps of {}, and those into batches of {}", set.points(), nbatch_logical,
                label(*inputs));
        require(val_split >= 0 && val_split < 1, "the share held out must be from 0 to less than 1, not {}", val_split);
        const int64_t steps = set.points() / nbatch_logical;
        const int64_t training_points =
            static_cast<int64_t>((1 - val_split) * static_cast<float>(steps)) * nbatch_logical;

        int64_t epoch = 1;
        ggml_opt_context trainer({backend_sched, &deref(ctx_compute, "the context"), inputs, outputs, loss_type,
                                  GGML_OPT_BUILD_TYPE_OPT, static_cast<int32_t>(nbatch_logical / size), get_opt_pars,
                                  &epoch, optimizer});
        const ggml_opt_epoch_callback report = silent ? nullptr : ggml_opt_epoch_callback_progress_bar;
        if (steps > 1) set.shuffle(trainer.random, -1);
        for (; epoch <= nepoch; ++epoch) {
            if (training_points > nbatch_logical) set.shuffle(trainer.random, training_points);
            if (!silent) show(tenon::format("Epoch {} of {}\n", epoch, nepoch));
            ggml_opt_result training;
            ggml_opt_result held_out;
            run_epoch(trainer, set, training_points, {&training, report}, {&held_out, report});
        }
        // The scheduler must not be left with a graph that goes with the trainer.
        ggml_backend_sched_reset(backend_sched);
        if (!silent) show(tenon::format("Trained in {}\n", as_clock(ggml_time_us() - start)));
    });
}
