  logic rst = 1'b1, start = 1'b0, done, y_we;
  logic [${x_address_bits}-1:0] x_addr;
  logic [${y_address_bits}-1:0] y_addr;
  logic signed [7:0] x_dout, y_din;
  int sample = 0;
  int written_by[OutputBytes];  // one more than the last sample that wrote each byte

  ${top} #(.ImageFolder({Folder, "/weights"})) dut (.*);

  always @(posedge clk) begin
    x_dout <= u_vectors.inputs[sample*InputBytes+int'(x_addr)];
    if (!rst && y_we) begin
      if (int'(y_addr) >= OutputBytes) $fatal(1, "wrote y[%0d], outside the output", y_addr);
      if (written_by[y_addr] > sample) $fatal(1, "wrote y[%0d] more than once", y_addr);
      u_vectors.check(sample, int'(y_addr), y_din);
      written_by[y_addr] <= sample + 1;
      received <= received + 1;
    end
  end

  task automatic run_samples();
    repeat (2) @(negedge clk);
    rst = 1'b0;
    for (sample = 0; sample < Samples; sample++) begin
      start = 1'b1;
      do @(negedge clk); while (done !== 1'b1);
      if (received != (sample + 1) * OutputBytes) $fatal(1, "sample %0d left bytes unwritten", sample);
      start = 1'b0;
      do @(negedge clk); while (done !== 1'b0);
    end
  endtask
