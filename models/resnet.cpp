#include "models/resnet.hpp"

#include <fmt/format.h>

#include "core/unit_text.hpp"
#include "models/operators/loss.hpp"
#include "models/operators/pointwise.hpp"

namespace steptime::models {
namespace {

struct Image {
  Activation pixels;
  Count channels = 0;
  Count side = 0;
};

struct ConvolutionShape {
  Count channels = 0;
  Count kernel = 1;
  Count stride = 1;
};

class ResNetBuilder {
 public:
  ResNetBuilder(const ResNet& model, const Workload& workload, const Mesh& mesh)
      : model_(model), names_(model.names), builder_(workload, mesh) {}

  Graph build() {
    builder_.begin_block("stem", false);
    Image image = max_pool(relu(convolve(input(), {model_.stem_channels, 7, 2}, names_.stem)));
    for (stage_ = 0; stage_ < std::ssize(model_.stages); ++stage_) {
      for (layer_ = 0; layer_ < model_.stages[stage_].layers; ++layer_) {
        builder_.begin_block(fmt::format("stage {} layer {}", stage_, layer_), true);
        const bool downsample = layer_ == 0 && (stage_ > 0 || model_.downsample_in_first_stage);
        image = residual_layer(image, model_.stages[stage_].channels, downsample ? 2 : 1);
      }
    }
    builder_.begin_block("head", false);
    classify(image);
    return std::move(builder_.graph());
  }

 private:
  Count pixels(Count side) const { return checked_product(builder_.workload().samples, side * side); }

  Image input() {
    const Count side = builder_.workload().image_size;
    Activation batch =
        builder_.activation(checked_product(pixels(side), model_.input_channels), builder_.workload().weights);
    batch.needs_gradient = false;
    builder_.add({.outputs = {batch.id}});
    return {builder_.update(batch), model_.input_channels, side};
  }

  Module module(const std::string& pattern, Count index = 0, bool registered_first = false) {
    return {
        fmt::format(fmt::runtime(pattern), fmt::arg("base", names_.base), fmt::arg("layer", layer_),
                    fmt::arg("stage", stage_ + names_.first_number), fmt::arg("index", index + names_.first_number)),
        {std::ssize(builder_.graph().blocks), registered_first ? 0 : 1}};
  }

  /// A convolution and its batch norm.
  Image convolve(const Image& image, const ConvolutionShape& shape, const ResNetNames::Pair& names, Count index = 0) {
    const Count side = divide_up(image.side, shape.stride);
    const Weights weights = declare_weights(builder_, module(names.convolution, index, names.registered_first),
                                            {shape.channels, image.channels, shape.kernel, shape.kernel}, 0);
    const Activation raw = matmul(builder_, image.pixels, weights,
                                  {pixels(side), image.channels * shape.kernel * shape.kernel, shape.channels},
                                  ParallelMode::none, LinearKind::convolution);
    const Module norm = module(names.norm, index, names.registered_first);
    return {batch_norm(raw, norm, shape.channels), shape.channels, side};
  }

  Activation batch_norm(const Activation& input, const Module& owner, Count channels) {
    const Weights weights = declare_weights(builder_, owner, {channels}, channels);
    const Activation output = builder_.like(input);
    // Each pass reads its operands twice: for the statistics, then to apply them.
    builder_.add({.inputs = {input.id},
                  .outputs = {output.id},
                  .saved = {input.id},
                  .parameters = {weights.matrix, weights.bias.value()},
                  .forward = {Elementwise{input.size * 3, 2}},
                  .backward = {Elementwise{input.size * 5}}});
    builder_.graph().float_buffers += size_of(NumberFormat::fp32) * channels * 2;
    builder_.graph().integer_buffers += Bytes(8);
    return output;
  }

  Image relu(Image image) {
    image.pixels = nonlinearity(builder_, image.pixels, Nonlinearity::relu);
    return image;
  }

  Image max_pool(const Image& image) {
    const Count side = divide_up(image.side, 2);
    const Activation output = builder_.activation(checked_product(pixels(side), image.channels), image.pixels.format);
    const Activation indices = builder_.constant(Bytes(8) * output.elements);
    const Kernel kernel = Elementwise{image.pixels.size + output.size + indices.size};
    builder_.add({.inputs = {image.pixels.id},
                  .outputs = {output.id, indices.id},
                  .saved = {image.pixels.id, indices.id},
                  .forward = {kernel},
                  .backward = {kernel}});
    return {output, image.channels, side};
  }

  Image residual_layer(const Image& input, Count channels, Count stride) {
    const bool early = model_.downsample_in_bottleneck;
    const std::vector<ConvolutionShape> path =
        model_.bottleneck ? std::vector<ConvolutionShape>{{channels / 4, 1, early ? stride : 1},
                                                          {channels / 4, 3, early ? 1 : stride},
                                                          {channels}}
                          : std::vector<ConvolutionShape>{{channels, 3, stride}, {channels, 3}};
    Image image = input;
    for (Count index = 0; index < std::ssize(path); ++index) {
      image = convolve(index == 0 ? image : relu(image), path[index], names_.main_path, index);
    }
    const bool reshaped = stride != 1 || channels != input.channels;
    const Image shortcut = reshaped ? convolve(input, {channels, 1, stride}, names_.shortcut) : input;
    image.pixels = sum(builder_, image.pixels, shortcut.pixels);
    return relu(image);
  }

  void classify(const Image& image) {
    const Activation features = rearrange(builder_, image.pixels, pixels(1) * image.channels);
    if (names_.classifier.empty()) return;
    const Weights weights =
        declare_weights(builder_, module(names_.classifier), {model_.labels, image.channels}, model_.labels);
    const MatmulShape shape{pixels(1), image.channels, model_.labels};
    cross_entropy(builder_, matmul(builder_, features, weights, shape), shape);
  }

  const ResNet& model_;
  const ResNetNames& names_;
  GraphBuilder builder_;
  Count stage_ = 0;
  Count layer_ = 0;
};

}  // namespace

Graph build_graph(const ResNet& resnet, const Workload& workload, const Mesh& mesh) {
  return ResNetBuilder(resnet, workload, mesh).build();
}

std::string describe(const ResNet& resnet) {
  Count layers = 0;
  for (const ResNet::Stage& stage : resnet.stages) layers += stage.layers;
  return fmt::format("{} in {}, up to {} channels",
                     counted(layers, resnet.bottleneck ? "bottleneck layer" : "basic layer"),
                     counted(std::ssize(resnet.stages), "stage"), resnet.stages.back().channels);
}

}  // namespace steptime::models
