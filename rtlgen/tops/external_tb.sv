  import bt_dma_pkg::*;

  localparam int BusBytes = ${bus_bytes};
  localparam int AddrBits = ${x_address_bits};
  localparam ImageFile = {Folder, "/${image}"};
  // Byte offsets in an image's header.
  localparam int RegionBytesAt = ${region_bytes_at}, ImageBytesAt = ${image_bytes_at}, InputsAt = ${inputs_at}, OutputsAt = ${outputs_at}, TableAt = ${table_at};

  logic aclk, aresetn = 1'b0, irq;
  logic s_axil_awvalid = 1'b0, s_axil_wvalid = 1'b0, s_axil_arvalid = 1'b0, s_axil_bready = 1'b1, s_axil_rready = 1'b1;
  logic s_axil_awready, s_axil_wready, s_axil_arready, s_axil_bvalid, s_axil_rvalid;
  logic [5:0] s_axil_awaddr = '0, s_axil_araddr = '0;
  logic [31:0] s_axil_wdata = '0, s_axil_rdata;
  logic [3:0] s_axil_wstrb = '1;
  logic [1:0] s_axil_bresp, s_axil_rresp;

  logic m_axi_awvalid, m_axi_awready, m_axi_awid, m_axi_awlock, m_axi_wvalid, m_axi_wready, m_axi_wlast;
  logic m_axi_arvalid, m_axi_arready, m_axi_arid, m_axi_arlock, m_axi_rvalid, m_axi_rready, m_axi_rlast, m_axi_rid;
  logic m_axi_bvalid, m_axi_bready, m_axi_bid;
  logic [31:0] m_axi_awaddr, m_axi_araddr;
  logic [7:0] m_axi_awlen, m_axi_arlen;
  logic [3:0] m_axi_awcache, m_axi_arcache;
  logic [2:0] m_axi_awsize, m_axi_arsize, m_axi_awprot, m_axi_arprot;
  logic [1:0] m_axi_awburst, m_axi_arburst, m_axi_bresp, m_axi_rresp;
  logic [8*BusBytes-1:0] m_axi_wdata, m_axi_rdata;
  logic [BusBytes-1:0] m_axi_wstrb;

  logic [31:0] base = 32'h8000_0000, size = '0, words_read, bursts_written;
  logic busy;

  assign aclk = clk;

  ${top} dut (.*);
  bt_axi_memory #(.BusBytes(BusBytes), .AddrBits(AddrBits)) u_memory (
    .read_latency(32'd${latency}), .write_latency(32'd${latency}), .stall_chance(8'd0), .failing_read(32'd0),
    .failing_write(32'd0), .*
  );

  function automatic int word_at(int offset);
    return {u_memory.bytes[offset+3], u_memory.bytes[offset+2], u_memory.bytes[offset+1], u_memory.bytes[offset]};
  endfunction

  // The core takes a write's address and data in the same cycle.
  task automatic write_register(logic [5:0] address, logic [31:0] value);
    {s_axil_awaddr, s_axil_wdata, s_axil_awvalid, s_axil_wvalid} = {address, value, 2'b11};
    do @(negedge clk); while (s_axil_bvalid !== 1'b1);
    {s_axil_awvalid, s_axil_wvalid} = '0;
    if (s_axil_bresp !== '0) $fatal(1, "the core refused a write to its register 0x%h", address);
    @(negedge clk);
  endtask

  task automatic read_register(logic [5:0] address, output logic [31:0] value);
    {s_axil_araddr, s_axil_arvalid} = {address, 1'b1};
    do @(negedge clk); while (s_axil_rvalid !== 1'b1);
    {value, s_axil_arvalid} = {s_axil_rdata, 1'b0};
    @(negedge clk);
  endtask

  task automatic load_image();
    int file, length, next;
    file = $fopen(ImageFile, "rb");
    if (file == 0) $fatal(1, "cannot open %0s", ImageFile);
    length = 0;
    for (next = $fgetc(file); next >= 0 && length < 2 ** AddrBits; next = $fgetc(file)) begin
      u_memory.bytes[length] = 8'(next);
      length++;
    end
    $fclose(file);
    if (length < TableAt || length != word_at(ImageBytesAt)) $fatal(1, "%0s is not a whole image", ImageFile);
    size = word_at(RegionBytesAt);
    if (size > 2 ** AddrBits) $fatal(1, "%0s needs a larger memory: raise AddrBits", ImageFile);
  endtask

  task automatic run_sample(int sample);
    logic [31:0] status, taken;
    int entry, count;
    // Noise in the workspace, so that nothing left there can pass for a result.
    for (int n = word_at(ImageBytesAt); n < size; n++) u_memory.bytes[n] = 8'($urandom);
    entry = TableAt;
    count = 0;
    repeat (word_at(InputsAt)) begin
      for (int n = 0; n < word_at(entry + 4); n++) begin
        u_memory.bytes[word_at(entry)+n] = u_vectors.inputs[sample*InputBytes+count];
        count++;
      end
      entry += 8;
    end

    write_register(ControlRegister, ${start});
    do @(negedge clk); while (irq !== 1'b1);
    read_register(StatusRegister, status);
    if (status !== ${done}) $fatal(1, "sample %0d ended with error %0d", sample, status >> ${error_shift});
    read_register(CyclesRegister, taken);
    if (sample == 0) $display("a sample takes %0d cycles", taken);
    write_register(StatusRegister, ${done});

    count = 0;
    repeat (word_at(OutputsAt)) begin
      for (int n = 0; n < word_at(entry + 4); n++) begin
        u_vectors.check(sample, count, u_memory.bytes[word_at(entry)+n]);
        count++;
      end
      entry += 8;
    end
    if (count != OutputBytes) $fatal(1, "the image has %0d output bytes, not %0d", count, OutputBytes);
    received += count;
  endtask

  task automatic run_samples();
    load_image();
    repeat (2) @(negedge clk);
    aresetn = 1'b1;
    write_register(BaseRegister, base);
    write_register(SizeRegister, size);
    write_register(InterruptEnableRegister, 1);
    for (int sample = 0; sample < Samples; sample++) run_sample(sample);
  endtask
