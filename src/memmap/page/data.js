// The plans, from the rows that html.cpp writes.

const { palette, processes, remarks, plans } = JSON.parse(document.getElementById("data").textContent);

function unpackTensor([name, op, type, shape, storage, placed, source, step, offset, size, begin, end, colour]) {
  const key = `${name} ${op} ${type} ${storage}`.toLowerCase();
  const later = { views: [], plan: null, isMatch: false };
  return { name, op, type, shape, storage, placed, source, step, offset, size, begin, end, colour, key, ...later };
}

for (const plan of plans) {
  const tensors = (plan.tensors = plan.tensors.map(unpackTensor));
  for (const tensor of tensors) {
    tensor.plan = plan;
    tensor.source = tensors[tensor.source] ?? null;
    tensor.source?.views.push(tensor);
  }
  const unpackBox = ([index, x0, x1, y0, y1]) => ({ tensor: tensors[index], x0, x1, y0, y1 });
  for (const buffer of plan.buffers) {
    buffer.byAddress = buffer.byAddress.map(unpackBox);
    buffer.byLayer = buffer.byLayer.map(unpackBox);
    buffer.largest = buffer.largest.map((index) => tensors[index]);
  }
}
