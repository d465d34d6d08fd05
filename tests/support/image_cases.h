#pragma once

#include "support/trial.h"

// As in cases.h, for the ops of speech and vision models.
namespace tenon::testing::cases {

void conv_2d(Trial& trial);
void conv_3d(Trial& trial);
void conv_transpose_1d(Trial& trial);
void conv_transpose_2d(Trial& trial);
void im2col(Trial& trial);
void depthwise_conv_2d(Trial& trial);
void pool(Trial& trial);
void resize(Trial& trial);
void group_norm(Trial& trial);
void pad_and_roll(Trial& trial);
void timestep_embedding(Trial& trial);

}  // namespace tenon::testing::cases
